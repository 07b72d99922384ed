/* The messages of `logitkit chat` so far, as JSON. */
#ifndef CLI_HISTORY_H
#define CLI_HISTORY_H

#include "console.h"

#include <logitkit/complete.h>

/* Starts zeroed. */
typedef struct history {
    FILE *out; /* writes to `bytes` */
    char *bytes;
    size_t size;
    long turn;            /* where the user's latest message starts */
    struct json_t *calls; /* [id, name] of each call that waits for its result */
} history;

/* Call history_close() whatever the outcome. */
outcome history_open(history *h);
void history_close(history *h);

/* The name of the tool whose result is due; NULL if it is the user's turn. */
const char *history_awaits(const history *h);

/* Adds that result, or else a message from the user. `text` is UTF-8. */
void history_add_input(history *h, const char *text, size_t size);

/* Leaves out a call that is not whole. */
outcome history_add_reply(history *h, const lk_completion *reply);

/* Forgets all since the user's latest message, that included; or all. */
void history_undo(history *h);
void history_clear(history *h);

/* The list lasts until the next call. */
outcome history_json(history *h, const char **list);

#endif
