/* A request's tools and its choice among them, read from JSON as OpenAI's API writes them. */
#ifndef LK_COMPLETION_TOOLS_H
#define LK_COMPLETION_TOOLS_H

#include "completion/json_field.h"
#include "completion/reply.h"

/* Starts zeroed. */
typedef struct lk_tool_list {
    lk_tool *items; /* [count]; they point into `texts` */
    size_t count;
    lk_strings texts;       /* each one's name and parameters */
    lk_strings definitions; /* each one's "function", as it was written */
} lk_tool_list;

/* Free them also after a failure. */
lk_status lk_tools_read(const lk_json_field *tools, lk_tool_list *list);
void lk_tools_free(lk_tool_list *list);

/* Sets which of them the reply may or must call. Either field may be missing. */
lk_status lk_tools_choose(const lk_tool_list *list, const lk_json_field *choice,
                          const lk_json_field *parallel, lk_reply_format *reply);

#endif
