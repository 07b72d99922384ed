/* Guarded top-k of one row, alone and over the steps of a window. */
#include "trial.h"

#define K 16

static void require_id(trial *t, const json_t *want, const char *key, int32_t got)
{
    const int32_t id = to_int(t, json_object_get(want, key));
    REQUIRE(t, got == id, "%s is %d; want %d", key, got, id);
}

/* The case's `has_nan` ignores the mask, and is also set for some rows that hold no NaN. */
static bool has_visible_nan(const lk_logits *logits)
{
    for (size_t id = 0; id < logits->vocab; id++) {
        const lk_mask_mode blocks = has_bit(logits->masks, id) ? LK_MASK_BAN : LK_MASK_ALLOW;
        if (logits->mask_mode != blocks && isnan(lk_float_at(logits->type, logits->data, id)))
            return true;
    }
    return false;
}

/* `window` may be NULL. Returns the flags. */
static uint32_t check_row(trial *t, const json_t *want, const lk_logits *logits,
                          const lk_window *window)
{
    int32_t ids[K], best_allowed, best_raw;
    float values[K];
    uint32_t count, flags;
    const lk_topk_output out = {sizeof out,    K,         ids,   values, &count,
                                &best_allowed, &best_raw, &flags};
    REQUIRE_OK(t, window ? lk_window_step(t->sampler, logits, window, &out)
                         : lk_topk(t->sampler, logits, &out));

    const id_list best = to_ids(t, json_object_get(want, "ids"));
    REQUIRE(t, count == best.count && count <= K, "%u candidates; want %zu", count, best.count);
    for (size_t i = 0; i < count; i++) {
        require_near(t, "ids", i, ids[i], best.ids[i], 0);
        const json_t *value = json_array_get(json_object_get(want, "values"), i);
        require_near(t, "values", i, values[i], (float)to_number(t, value), 0);
    }
    require_id(t, want, "masked_top", best_allowed);
    require_id(t, want, "raw_top", best_raw);
    return flags;
}

static lk_logits get_logits(trial *t, const json_t *name)
{
    static const char *const modes[] = {
        [LK_MASK_NONE] = "none", [LK_MASK_BAN] = "ban", [LK_MASK_ALLOW] = "allow", NULL};
    lk_logits logits = to_row(t, name);
    logits.mask_mode = (lk_mask_mode)get_choice(t, "mode", modes);
    logits.masks = get_array(t, "mask", "U32", 1, LK_MASK_WORDS(logits.vocab)).data;
    if (!json_is_null(json_object_get(t->json, "bias"))) {
        const lk_logits bias = to_row(t, json_object_get(t->json, "bias"));
        float *values = trial_alloc(t, logits.vocab, sizeof *values);
        lk_dequantize(bias.type, bias.data, logits.vocab, values);
        logits.bias = values;
    }
    return logits;
}

static void check_window(trial *t)
{
    const id_list history = get_ids(t, "history"), want = get_ids(t, "tokens");
    const size_t start = (size_t)get_int(t, "start"), frontier = (size_t)get_int(t, "frontier");
    REQUIRE(t, want.count && history.count == want.count, "history and tokens differ in length");
    int32_t *ring = trial_alloc(t, want.count, sizeof *ring), token;
    for (size_t i = 0; i < want.count; i++)
        ring[(start + i) % want.count] = history.ids[i];
    for (size_t i = 0; i < want.count; i++) {
        const lk_window window = {sizeof window, start + i, &frontier, ring, want.count, &token};
        const lk_logits logits = get_logits(t, json_array_get(get_list(t, "logits"), i));
        check_row(t, json_array_get(get_list(t, "slots"), i), &logits, &window);
        require_near(t, "the ring", i, ring[window.step % want.count], want.ids[i], 0);
        require_near(t, "tokens", i, token, want.ids[i] < 0 ? 0 : want.ids[i], 0);
    }
}

void check_topk(trial *t)
{
    if (get_choice(t, "kind", (const char *const[]){"row", "window", NULL}) == 1) {
        check_window(t);
        return;
    }
    const lk_logits logits = get_logits(t, json_object_get(t->json, "logits"));
    const uint32_t flags = check_row(t, t->json, &logits, NULL);
    REQUIRE(t, flags == (has_visible_nan(&logits) ? LK_FLAG_NAN : 0), "the flags are %u", flags);
}
