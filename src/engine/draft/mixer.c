#include "engine/draft/mixer.h"

#include "base/memory.h"

#include <math.h>

#define RATE 0.02f /* from a quarter of this to twice it, the drafts are as good */
#define GUESSED_SURPRISES 8
#define SURPRISE_MEMORY 0.998f

/* The tables' weights start where they settled on 60 prompts of Spec-Bench with SmolLM2-360M. The
 * others say that the guard and a draft model are mostly right. They only change the speed. */
void lk_mixer_init(lk_mixer *mixer)
{
    /* clang-format off */
    *mixer = (lk_mixer){.weights = {
        [LK_FEATURE_BIAS]           = -3.2f,
        [LK_FEATURE_FREQUENCY]      = 1.5f,
        [LK_FEATURE_SUFFIX]         = 0.7f, 1.1f, 0.5f, 0.3f, 0.6f, 0.8f,
        [LK_FEATURE_SUFFIX_RUN]     = 0.8f, 0.1f, 0.0f, 0.0f, 0.2f, 0.4f,
        [LK_FEATURE_SUFFIX_OTHER]   = 0.4f, 1.1f, 0.4f, 0.5f, 0.7f, 0.2f,
        [LK_FEATURE_SUCCESSOR]      = -0.5f, 0.6f, 0.4f, 0.3f, 0.4f,
        [LK_FEATURE_SURE_SUCCESSOR] = 1.4f, 0.3f, -0.1f, -0.2f, 0.0f,
        [LK_FEATURE_FORCED]         = 5.0f,
        [LK_FEATURE_FORCED_END]     = 2.0f,
        [LK_FEATURE_MASK]           = 3.0f,
        [LK_FEATURE_MASK_AND_TOKEN] = 2.0f,
        [LK_FEATURE_MODEL]          = 2.5f,
        [LK_FEATURE_SURE_MODEL]     = 3.0f}};
    /* clang-format on */
}

/* The count if it is not there. */
static size_t place_of(const lk_guesses *guesses, int32_t token)
{
    size_t at = 0;
    while (at < guesses->count && guesses->list[at].token != token)
        at++;
    return at;
}

void lk_guess_add(lk_guesses *guesses, int32_t token, size_t feature, float value)
{
    const size_t at = place_of(guesses, token);
    if (at == LK_MAX_GUESSES)
        return;
    if (at == guesses->count)
        guesses->list[guesses->count++] = (lk_guess){token, 0, {[LK_FEATURE_BIAS] = 1}};
    guesses->list[at].features[feature] += value;
}

void lk_guess_from_tables(lk_guesses *guesses, const lk_ngrams *ngrams,
                          const lk_suffix_table *suffixes, const lk_successors *successors)
{
    for (size_t order = ngrams->count; order--;) {
        const lk_suffix *s = lk_suffix_find(suffixes, ngrams->hashes[order]);
        if (!s)
            continue;
        lk_guess_add(guesses, s->token, LK_FEATURE_SUFFIX + order, 1);
        if (s->run > 1)
            lk_guess_add(guesses, s->token, LK_FEATURE_SUFFIX_RUN + order, 1);
        if (s->other >= 0)
            lk_guess_add(guesses, s->other, LK_FEATURE_SUFFIX_OTHER + order, 1);
    }
    for (size_t order = lk_min(ngrams->count, LK_SUCCESSOR_ORDERS); order--;) {
        const lk_successors *s = lk_successors_find(successors, ngrams->hashes[order]);
        for (size_t i = 0; s && i < LK_SUCCESSORS && s->shares[i]; i++) {
            const float share = (float)s->shares[i] / UINT16_MAX;
            lk_guess_add(guesses, s->tokens[i], LK_FEATURE_SUCCESSOR + order, sqrtf(sqrtf(share)));
            lk_guess_add(guesses, s->tokens[i], LK_FEATURE_SURE_SUCCESSOR + order, share);
        }
    }
    for (lk_guess *g = guesses->list; g < guesses->list + guesses->count; g++) {
        const lk_suffix *s = lk_suffix_find(suffixes, *lk_last_ngrams(&g->token, 1).hashes);
        g->features[LK_FEATURE_FREQUENCY] = s ? log1pf(s->count) / 3 : 0;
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

    /* They have no features, so the weights learn nothing from them. */
    const struct lk_surprise *s = mixer->surprises;
    for (; s < mixer->surprises + GUESSED_SURPRISES && s->count > 0; s++)
        if (place_of(guesses, s->token) == guesses->count && guesses->count < LK_MAX_GUESSES)
            guesses->list[guesses->count++] = (lk_guess){
                s->token, .probability = s->count / (mixer->surprise_count + LK_SURPRISES) / total};
}

/* A new token takes the last place, and all counts fade, so the list follows the language. */
static void count_surprise(lk_mixer *mixer, int32_t token)
{
    struct lk_surprise *list = mixer->surprises;
    size_t at = 0;
    while (at < LK_SURPRISES - 1 && list[at].token != token)
        at++;
    const struct lk_surprise counted = {token, list[at].token == token ? list[at].count + 1 : 1};
    for (; at && list[at - 1].count <= counted.count; at--)
        list[at] = list[at - 1];
    list[at] = counted;
    for (size_t i = 0; i < LK_SURPRISES; i++)
        list[i].count *= SURPRISE_MEMORY;
    mixer->surprise_count = (mixer->surprise_count + 1) * SURPRISE_MEMORY;
}

void lk_mixer_learn(lk_mixer *mixer, const lk_guesses *guesses, int32_t token)
{
    const size_t at = place_of(guesses, token);
    if (at == guesses->count || guesses->list[at].features[LK_FEATURE_BIAS] == 0)
        count_surprise(mixer, token);
    for (const lk_guess *g = guesses->list; g < guesses->list + guesses->count; g++) {
        const float error = (float)(g->token == token) - g->probability;
        for (size_t i = 0; i < LK_FEATURES; i++)
            mixer->weights[i] += RATE * error * g->features[i];
    }
}
