/* Output that waits for its turn. Chains are linked lists of blocks, so two join without a copy.
 * The first blocks are in memory, and any more in a temporary file that has no name. */
#ifndef CLI_SPOOL_H
#define CLI_SPOOL_H

#include "console.h"

/* Both of these start zeroed. Blocks are numbered from 1. */
typedef struct chain {
    uint64_t first, last;
} chain;

typedef struct spool {
    struct block *memory;
    FILE *file;
    uint64_t taken; /* blocks that have been used since it was last empty */
    uint64_t held;  /* by chains */
    uint64_t free;  /* the first of the others */
} spool;

outcome spool_append(spool *s, chain *to, const char *bytes, size_t size);

/* These leave `from` empty. */
outcome spool_join(spool *s, chain *to, chain *from);
outcome spool_print(spool *s, chain *from);

void spool_close(spool *s);

#endif
