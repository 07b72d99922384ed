/* Which files make a model, and when the cache will do. */
#include <logitkit/hub.h>

#include "base/memory.h"
#include "hub/cache.h"

#include <errno.h>
#include <sys/stat.h>

#define ALL_PARTS (LK_HUB_WEIGHTS | LK_HUB_TOKENIZER)
#define CONFIG "config.json"
#define TOKENIZER "tokenizer.json"
#define WEIGHTS "model.safetensors"
#define SHARD_INDEX "model.safetensors.index.json"

/* Optional files come first, so that an interrupted run never leaves a snapshot that would load
 * without them, and with other settings. */
static const struct {
    const char *name;
    unsigned read_by, required_by; /* of LK_HUB_ bits */
} small_files[] = {
    {"generation_config.json", LK_HUB_WEIGHTS, 0},   {"tokenizer_config.json", LK_HUB_TOKENIZER, 0},
    {"chat_template.jinja", LK_HUB_TOKENIZER, 0},    {CONFIG, ALL_PARTS, LK_HUB_WEIGHTS},
    {TOKENIZER, LK_HUB_TOKENIZER, LK_HUB_TOKENIZER},
};

typedef struct search {
    const char *repo;
    lk_hub_params params;
    lk_hub_settings settings;
    lk_hub_cache cache;
    lk_hub_http *http; /* NULL while only the cache is searched */
    int unsure;        /* the cache did not know whether some optional file exists */
} search;

/* Asks again for a file that was marked absent, since a mirror's 404 may not last. */
static lk_status fetch(const search *s, const char *name)
{
    if (!s->http || lk_hub_cache_has(&s->cache, name))
        return LK_OK;
    return lk_hub_cache_fetch(&s->cache, s->http, name);
}

static lk_status require(const search *s, const char *name)
{
    LK_TRY(fetch(s, name));
    if (!lk_hub_cache_has(&s->cache, name))
        return lk_fail(LK_ERR_NOT_FOUND, "%s has no %s", s->repo, name);
    return LK_OK;
}

static lk_status require_shards(const search *s, json_t *weight_map)
{
    const char *tensor;
    json_t *shard;
    if (!json_object_size(weight_map))
        return lk_fail(LK_ERR_FORMAT, SHARD_INDEX " of %s has no weight_map", s->repo);
    json_object_foreach (weight_map, tensor, shard) {
        const char *name = json_string_value(shard);
        if (!name || !lk_hub_is_plain(name))
            return lk_fail(LK_ERR_FORMAT,
                           SHARD_INDEX " of %s puts %s in \"%s\"; expected a plain file name",
                           s->repo, tensor, name ? name : "");
        LK_TRY(require(s, name));
    }
    return LK_OK;
}

static lk_status gather_weights(const search *s)
{
    LK_TRY(fetch(s, WEIGHTS));
    if (lk_hub_cache_has(&s->cache, WEIGHTS))
        return LK_OK;
    LK_TRY(fetch(s, SHARD_INDEX));
    if (!lk_hub_cache_has(&s->cache, SHARD_INDEX))
        return lk_fail(LK_ERR_NOT_FOUND,
                       "%s has no " WEIGHTS ", whole or in shards; other formats are not supported",
                       s->repo);
    json_t *index;
    LK_TRY(lk_json_load(s->cache.snapshot, SHARD_INDEX, &index));
    const lk_status status = require_shards(s, json_object_get(index, "weight_map"));
    json_decref(index);
    return status;
}

/* Succeeds if the selected snapshot then has all that is required. */
static lk_status gather(search *s)
{
    for (size_t i = 0; i < LK_COUNT(small_files); i++) {
        const char *name = small_files[i].name;
        if (!(s->params.parts & small_files[i].read_by))
            continue;
        LK_TRY(s->params.parts & small_files[i].required_by ? require(s, name) : fetch(s, name));
        s->unsure |= !lk_hub_cache_has(&s->cache, name) && !lk_hub_cache_lacks(&s->cache, name);
    }
    return s->params.parts & LK_HUB_WEIGHTS ? gather_weights(s) : LK_OK;
}

/* All files come from the commit that is `main` now, even if that moves on meanwhile. */
static lk_status download(search *s)
{
    const char *first = s->params.parts & LK_HUB_WEIGHTS ? CONFIG : TOKENIZER;
    lk_hub_entry entry;
    LK_TRY(lk_hub_http_create(&s->settings, &s->params, s->repo, &s->http));
    LK_TRY(lk_hub_http_ask(s->http, "main", first, &entry));
    if (!entry.exists && *entry.commit)
        return lk_fail(LK_ERR_NOT_FOUND, "%s has no %s", s->repo, first);
    if (!entry.exists)
        return lk_fail(LK_ERR_NOT_FOUND,
                       "%s is neither a file or folder here nor a model on the hub that has a %s",
                       s->repo, first);
    LK_TRY(lk_hub_cache_select(&s->cache, entry.commit));
    LK_TRY(gather(s));
    return lk_hub_cache_publish(&s->cache);
}

static lk_status find_snapshot(search *s)
{
    LK_TRY(lk_hub_settings_read(&s->settings));
    LK_TRY(lk_hub_cache_init(&s->cache, s->settings.cache, s->repo));
    const int known = lk_hub_cache_select_main(&s->cache) == LK_OK;
    const int usable = known && gather(s) == LK_OK;
    if (usable && (!s->unsure || s->settings.offline))
        return LK_OK;
    if (s->settings.offline && known)
        return lk_fail(LK_ERR_NOT_FOUND, "HF_HUB_OFFLINE is set, and the cached %s",
                       lk_last_error());
    if (s->settings.offline)
        return lk_fail(LK_ERR_NOT_FOUND,
                       "%s is neither a file or folder here nor in %s, and HF_HUB_OFFLINE is set",
                       s->repo, s->settings.cache);

    /* Other programs do not always record what a repository lacks. What they cached still serves
     * when the hub is out of reach or the cache is read-only. */
    const lk_status status = download(s);
    if (usable && status != LK_OK && status != LK_ERR_CANCELLED)
        return lk_hub_cache_select_main(&s->cache);
    return status;
}

static lk_status copy_path(const char *found, char **path)
{
    *path = strdup(found);
    return *path ? LK_OK : lk_fail(LK_ERR_MEMORY, "out of memory");
}

lk_status lk_hub_resolve(const char *name, const lk_hub_params *params, char **path)
{
    LK_TRY(LK_CLEAR(path));
    LK_TRY(LK_NEED(name));
    lk_hub_params own = LK_HUB_PARAMS_INIT;
    LK_TRY(lk_adopt(&own, params, "lk_hub_params"));
    if (!own.parts || own.parts & ~(uint64_t)ALL_PARTS)
        return lk_fail(LK_ERR_ARGUMENT, "parts must be LK_HUB_WEIGHTS, LK_HUB_TOKENIZER or both");

    struct stat info;
    if (stat(name, &info) == 0)
        return copy_path(name, path);
    if (errno != ENOENT && errno != ENOTDIR)
        return lk_fail(LK_ERR_IO, "cannot open %s: %s", name, strerror(errno));
    if (!lk_hub_is_repo(name))
        return lk_fail(LK_ERR_NOT_FOUND,
                       "there is no file or folder %s; a name on the hub has the form owner/model",
                       name);

    search *s = lk_alloc(1, sizeof *s);
    if (!s)
        return LK_ERR_MEMORY;
    s->repo = name;
    s->params = own;
    lk_status status = find_snapshot(s);
    if (status == LK_OK)
        status = copy_path(s->cache.snapshot, path);
    lk_hub_http_destroy(s->http);
    free(s);
    return status;
}
