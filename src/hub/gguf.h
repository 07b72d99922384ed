/* Picking one GGUF of a repository. `wanted` is its path there or a tag such as Q4_K_M, in any
 * letter case. On success all its parts are in the selected snapshot, and s->gguf is the first. */
#ifndef LK_HUB_GGUF_H
#define LK_HUB_GGUF_H

#include "hub/search.h"

int lk_hub_is_gguf(const char *name);

/* Nonzero if some of `names`, a JSON array, is a GGUF model. */
int lk_hub_gguf_any(const json_t *names);

/* Searches the cache alone, and so comes before any connection. */
lk_status lk_hub_gguf_cached(lk_hub_search *s, const char *wanted);

/* Picks from `names`, the files of the selected commit. */
lk_status lk_hub_gguf_pick(lk_hub_search *s, const json_t *names, const char *wanted);

/* Searches the cache, and then the hub. */
lk_status lk_hub_gguf_find(lk_hub_search *s, const char *wanted);

#endif
