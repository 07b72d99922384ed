#include "hub/folder.h"

#include "base/memory.h"

#define ALL_PARTS (LK_HUB_WEIGHTS | LK_HUB_TOKENIZER)

/* These come first, so that an interrupted run never leaves a snapshot that would load without
 * them, and with other settings. */
static const struct {
    const char *name;
    unsigned read_by;   /* of LK_HUB_ bits */
    const char *beside; /* it is looked for only if this earlier file exists; or NULL */
} optional_files[] = {
    {"generation_config.json", LK_HUB_WEIGHTS, NULL},
    {"tokenizer_config.json", LK_HUB_TOKENIZER, NULL},
    {"special_tokens_map.json", LK_HUB_TOKENIZER, NULL},
    {"chat_template.jinja", LK_HUB_TOKENIZER, NULL},
    {"additional_chat_templates/tool_use.jinja", LK_HUB_TOKENIZER, "chat_template.jinja"},
    {LK_HUB_CONFIG_FILE, ALL_PARTS, NULL},
};

static int is_wanted(const lk_hub_search *s, size_t index)
{
    const char *beside = optional_files[index].beside;
    return lk_hub_needed(&s->params) & optional_files[index].read_by &&
           (!beside || lk_hub_cache_has(&s->cache, beside));
}

static lk_status add_shards(lk_hub_search *s, json_t *weight_map, json_t *files)
{
    const char *tensor;
    json_t *shard;
    if (!json_object_size(weight_map))
        return lk_fail(LK_ERR_FORMAT, LK_HUB_INDEX_FILE " of %s has no weight_map", s->repo);
    json_object_foreach (weight_map, tensor, shard) {
        const char *name = json_string_value(shard);
        if (!name || !lk_hub_is_plain(name))
            return lk_fail(LK_ERR_FORMAT,
                           LK_HUB_INDEX_FILE " of %s puts %s in \"%s\"; expected a plain file name",
                           s->repo, tensor, name ? name : "");
        if (json_object_get(files, name))
            continue;
        int exists;
        LK_TRY(lk_hub_exists(s, name, &exists));
        LK_TRY(exists ? lk_json_add_key(files, name) : lk_hub_fail_without(s, name));
    }
    return LK_OK;
}

/* Adds the files of the weights as keys of `files`. Each is in the snapshot, or can be fetched. */
static lk_status find_weights(lk_hub_search *s, json_t *files)
{
    int whole;
    LK_TRY(lk_hub_exists(s, LK_HUB_WEIGHTS_FILE, &whole));
    if (whole)
        return lk_json_add_key(files, LK_HUB_WEIGHTS_FILE);
    LK_TRY(lk_hub_fetch(s, LK_HUB_INDEX_FILE));
    if (!lk_hub_cache_has(&s->cache, LK_HUB_INDEX_FILE))
        return lk_hub_fail_without(s, LK_HUB_WEIGHTS_FILE ", whole or in shards, and no GGUF");
    json_t *index;
    LK_TRY(lk_json_load(s->cache.snapshot, LK_HUB_INDEX_FILE, &index));
    const lk_status status = add_shards(s, json_object_get(index, "weight_map"), files);
    json_decref(index);
    return status;
}

static lk_status gather(lk_hub_search *s, json_t *weights)
{
    const uint64_t needed = lk_hub_needed(&s->params);
    for (size_t i = 0; i < LK_COUNT(optional_files); i++)
        if (is_wanted(s, i))
            LK_TRY(lk_hub_fetch(s, optional_files[i].name));
    if (needed & LK_HUB_WEIGHTS) {
        if (!lk_hub_cache_has(&s->cache, LK_HUB_CONFIG_FILE))
            return lk_hub_fail_without(s, LK_HUB_CONFIG_FILE);
        /* The caller's check comes second, as it does not concern a GGUF that may be used
         * instead. */
        LK_TRY(find_weights(s, weights));
        if (s->http && s->checks.folder) {
            LK_TRY(lk_hub_fetch(s, "adapter_config.json")); /* which only the check reads */
            LK_TRY(s->checks.folder(s->cache.snapshot));
        }
    }
    if (needed & LK_HUB_TOKENIZER)
        LK_TRY(lk_hub_require(s, LK_HUB_TOKENIZER_FILE));

    /* Even weights that are to follow are verified now, as a repair can take another commit. */
    const char *name;
    json_t *value;
    json_object_foreach (weights, name, value)
        if (s->params.parts & LK_HUB_WEIGHTS || lk_hub_cache_has(&s->cache, name))
            LK_TRY(lk_hub_require_weights(s, name));
    return LK_OK;
}

lk_status lk_hub_folder_gather(lk_hub_search *s)
{
    json_t *weights = json_object();
    const lk_status status = gather(s, weights);
    json_decref(weights);
    return status;
}

lk_status lk_hub_folder_complete(lk_hub_search *s)
{
    for (size_t i = 0; i < LK_COUNT(optional_files); i++) {
        const char *name = optional_files[i].name;
        if (!is_wanted(s, i) || lk_hub_cache_has(&s->cache, name) ||
            lk_hub_cache_lacks(&s->cache, name))
            continue;
        lk_hub_entry entry;
        LK_TRY(lk_hub_connect(s));
        const lk_status status = lk_hub_ask(s, name, &entry);
        if (status != LK_OK)
            return status == LK_ERR_CANCELLED || entry.exists ? status : LK_OK;
        if (entry.exists)
            LK_TRY(lk_hub_blob_fetch(s, name, &entry));
    }
    return LK_OK;
}

uint64_t lk_hub_folder_parts(const lk_hub_cache *cache)
{
    const int has_weights =
        lk_hub_cache_has(cache, LK_HUB_WEIGHTS_FILE) || lk_hub_cache_has(cache, LK_HUB_INDEX_FILE);
    return (has_weights ? LK_HUB_WEIGHTS : 0) |
           (lk_hub_cache_has(cache, LK_HUB_TOKENIZER_FILE) ? LK_HUB_TOKENIZER : 0);
}
