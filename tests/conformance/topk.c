/* Guarded top-k of one row. */
#include "trial.h"

#define K 16

static void require_id(trial *t, const char *key, int32_t got)
{
    REQUIRE(t, got == get_int(t, key), "%s is %d; want %d", key, got, get_int(t, key));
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

static void check_row(trial *t, const lk_logits *logits)
{
    int32_t ids[K], best_allowed, best_raw;
    float values[K];
    uint32_t count, flags;
    const lk_topk_output out = {sizeof out,    K,         ids,   values, &count,
                                &best_allowed, &best_raw, &flags};
    REQUIRE_OK(t, lk_topk(t->sampler, logits, &out));

    const id_list best = get_ids(t, "ids");
    REQUIRE(t, count == best.count && count <= K, "%u candidates; want %zu", count, best.count);
    for (size_t i = 0; i < count; i++) {
        require_near(t, "ids", i, ids[i], best.ids[i], 0);
        const float want = (float)to_number(t, json_array_get(get_list(t, "values"), i));
        require_near(t, "values", i, values[i], want, 0);
    }
    require_id(t, "masked_top", best_allowed);
    require_id(t, "raw_top", best_raw);

    REQUIRE(t, flags == (has_visible_nan(logits) ? LK_FLAG_NAN : 0), "the flags are %u", flags);
}

void check_topk(trial *t)
{
    if (get_choice(t, "kind", (const char *const[]){"row", "window", NULL}) == 1)
        SKIP(t, "the window is not implemented");

    static const char *const modes[] = {
        [LK_MASK_NONE] = "none", [LK_MASK_BAN] = "ban", [LK_MASK_ALLOW] = "allow", NULL};
    lk_logits logits = get_row(t, "logits");
    logits.mask_mode = (lk_mask_mode)get_choice(t, "mode", modes);
    logits.masks = get_array(t, "mask", "U32", 1, LK_MASK_WORDS(logits.vocab)).data;
    if (!json_is_null(json_object_get(t->json, "bias"))) {
        const lk_logits bias = get_row(t, "bias");
        float *values = trial_alloc(t, logits.vocab, sizeof *values);
        lk_dequantize(bias.type, bias.data, logits.vocab, values);
        logits.bias = values;
    }
    check_row(t, &logits);
}
