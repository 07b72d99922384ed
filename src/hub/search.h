/* One search for a model's files: in the cache, and then on the hub. */
#ifndef LK_HUB_SEARCH_H
#define LK_HUB_SEARCH_H

#include "base/status.h"
#include "hub/cache.h"

typedef struct lk_hub_search {
    char repo[LK_PATH_SIZE];
    lk_hub_params params;
    lk_hub_settings settings;
    lk_hub_cache cache;
    lk_hub_http *http;       /* NULL while only the cache is searched */
    int unsure;              /* the cache did not know whether some optional file exists */
    char gguf[LK_PATH_SIZE]; /* the chosen file within the snapshot */
} lk_hub_search;

static inline lk_status lk_hub_connect(lk_hub_search *s)
{
    return s->http ? LK_OK : lk_hub_http_create(&s->settings, &s->params, s->repo, &s->http);
}

/* Asks again for a file that was marked absent, since a mirror's 404 may not last. */
static inline lk_status lk_hub_fetch(const lk_hub_search *s, const char *name)
{
    if (!s->http || lk_hub_cache_has(&s->cache, name))
        return LK_OK;
    return lk_hub_cache_fetch(&s->cache, s->http, name);
}

static inline lk_status lk_hub_require(const lk_hub_search *s, const char *name)
{
    LK_TRY(lk_hub_fetch(s, name));
    if (!lk_hub_cache_has(&s->cache, name))
        return lk_fail(LK_ERR_NOT_FOUND, "%s has no %s", s->repo, name);
    return LK_OK;
}

#endif
