/* JSON text as the values that Python's json.loads() would give a template. */
#ifndef LK_CHAT_JSON_VALUES_H
#define LK_CHAT_JSON_VALUES_H

#include "chat/jinja/value.h"

/* All of *out is foreign. `text` must outlast it, and `name` is for messages. */
lk_status lk_chat_read_json(lk_jinja_run *run, lk_span text, const char *name, lk_jinja_value *out);

#endif
