#include "engine/draft/mixer.h"

#include "base/memory.h"

#include <math.h>

#define RATE 0.02f /* from a quarter of this to twice it, the drafts are as good */

/* The tables' weights start where they settled on 60 prompts of Spec-Bench with SmolLM2-360M. The
 * others say that forced text and a draft model are mostly right. They only change the speed. */
void lk_mixer_init(lk_mixer *mixer)
{
    /* clang-format off */
    *mixer = (lk_mixer){{
        [LK_FEATURE_BIAS]           = -2.8f,
        [LK_FEATURE_SUFFIX]         = 1.0f, 1.2f, 0.5f, 0.4f, 0.7f, 0.8f,
        [LK_FEATURE_SUFFIX_RUN]     = 1.0f, 0.2f, 0.1f, 0.1f, 0.2f, 0.3f,
        [LK_FEATURE_SUFFIX_OTHER]   = 0.9f, 1.3f, 0.6f, 0.5f, 0.5f, 0.1f,
        [LK_FEATURE_SUCCESSOR]      = 0.1f, 0.6f, 0.3f, 0.2f, 0.3f,
        [LK_FEATURE_SURE_SUCCESSOR] = 1.3f, 0.4f, 0.0f, 0.0f, 0.1f,
        [LK_FEATURE_FORCED]         = 5.0f,
        [LK_FEATURE_FORCED_END]     = 2.0f,
        [LK_FEATURE_MODEL]          = 2.5f,
        [LK_FEATURE_SURE_MODEL]     = 3.0f}};
    /* clang-format on */
}

void lk_guess_add(lk_guesses *guesses, int32_t token, size_t feature, float value)
{
    size_t at = 0;
    while (at < guesses->count && guesses->list[at].token != token)
        at++;
    if (at == LK_MAX_GUESSES)
        return;
    if (at == guesses->count)
        guesses->list[guesses->count++] = (lk_guess){token, 0, {[LK_FEATURE_BIAS] = 1}};
    guesses->list[at].features[feature] += value;
}

void lk_guess_from_tables(lk_guesses *guesses, const lk_context *context,
                          const lk_suffix_table *suffixes, const lk_successors *successors)
{
    for (size_t order = context->count; order--;) {
        const lk_suffix *s = lk_suffix_find(suffixes, context->hashes[order]);
        if (!s)
            continue;
        lk_guess_add(guesses, s->token, LK_FEATURE_SUFFIX + order, 1);
        if (s->run > 1)
            lk_guess_add(guesses, s->token, LK_FEATURE_SUFFIX_RUN + order, 1);
        if (s->other >= 0)
            lk_guess_add(guesses, s->other, LK_FEATURE_SUFFIX_OTHER + order, 1);
    }
    for (size_t order = lk_min(context->count, LK_SUCCESSOR_ORDERS); order--;) {
        const lk_successors *s = lk_successors_find(successors, context->hashes[order]);
        for (size_t i = 0; s && i < LK_SUCCESSORS && s->shares[i]; i++) {
            const float share = (float)s->shares[i] / UINT16_MAX;
            lk_guess_add(guesses, s->tokens[i], LK_FEATURE_SUCCESSOR + order, sqrtf(sqrtf(share)));
            lk_guess_add(guesses, s->tokens[i], LK_FEATURE_SURE_SUCCESSOR + order, share);
        }
    }
}

void lk_mixer_weigh(const lk_mixer *mixer, lk_guesses *guesses)
{
    float total = 1;
    for (lk_guess *g = guesses->list; g < guesses->list + guesses->count; g++) {
        float logit = 0;
        for (size_t i = 0; i < LK_FEATURES; i++)
            logit += mixer->weights[i] * g->features[i];
        total += g->probability = expf(fminf(logit, 30));
    }
    for (size_t i = 0; i < guesses->count; i++)
        guesses->list[i].probability /= total;
}

void lk_mixer_learn(lk_mixer *mixer, const lk_guesses *guesses, int32_t token)
{
    for (const lk_guess *g = guesses->list; g < guesses->list + guesses->count; g++) {
        const float error = (float)(g->token == token) - g->probability;
        for (size_t i = 0; i < LK_FEATURES; i++)
            mixer->weights[i] += RATE * error * g->features[i];
    }
}
