/* A reorder buffer: outputs that finish in any order are printed in the order of their places. Only
 * a place that is still open takes memory. What has finished behind it waits in its chain. */
#ifndef CLI_REORDER_H
#define CLI_REORDER_H

#include "spool.h"

typedef struct place {
    struct place *previous, *next; /* among the open ones */
    chain followers;
} place;

/* Starts zeroed. */
typedef struct reorder_buffer {
    place *last;
    size_t open;
    spool spool;
} reorder_buffer;

/* Opens a place behind all others. It must stay where it is until it is closed. */
void reorder_open(reorder_buffer *b, place *p);

/* Gives a place its output, which may be empty. After a failure, the buffer can only be freed. */
outcome reorder_close(reorder_buffer *b, place *p, const char *bytes, size_t size);

void reorder_free(reorder_buffer *b);

#endif
