#include "completion/ranking.h"

static int best_first(const void *left, const void *right)
{
    const lk_result *a = left, *b = right;
    if (a->score != b->score)
        return a->score > b->score ? -1 : 1;
    return a->index < b->index ? -1 : 1;
}

/* The first result that failed or was cut short, or NULL. */
static const lk_result *find_unfinished(const lk_result *results, size_t count)
{
    for (const lk_result *result = results; result < results + count; result++)
        if (result->finish == LK_FINISH_CANCELLED || result->finish == LK_FINISH_ERROR)
            return result;
    return NULL;
}

/* The logarithm of the sum of their probabilities. */
static double log_sum(const lk_result *results, size_t count)
{
    double best = -INFINITY, sum = 0;
    for (size_t i = 0; i < count; i++)
        best = fmax(best, results[i].total);
    for (size_t i = 0; i < count; i++)
        sum += exp(results[i].total - best);
    return best + log(sum);
}

/* Whether a text from `first` up to `t` is the same. */
static bool repeats(const lk_result_text *first, const lk_result_text *t)
{
    for (; first < t; first++)
        if (lk_span_equals(lk_bytes_span(&first->text), lk_bytes_span(&t->text)))
            return true;
    return false;
}

/* Gives the best results their texts, each text once. */
static lk_status keep_best(const lk_text_config *c, const lk_prompt *prompt, const lk_result *found,
                           size_t count, lk_ranking *best)
{
    if (!(best->texts = lk_alloc(c->info.results, sizeof *best->texts)))
        return LK_ERR_MEMORY;
    for (size_t i = 0; i < count && best->count < c->info.results; i++) {
        lk_result_text *t = &best->texts[best->count];
        t->result = found[i];
        t->result.rank = (uint32_t)best->count++;
        if (t->result.count > c->params.max_tokens) { /* a choice's EOS: only its total keeps it */
            t->result.count = c->params.max_tokens;
            t->result.finish = LK_FINISH_LENGTH;
        }
        LK_TRY(lk_result_text_update(t, c, prompt));
        if (c->stream.stop_count && repeats(best->texts, t)) {
            lk_result_text_clear(t);
            best->count--;
        }
    }
    return LK_OK;
}

lk_status lk_rank(const lk_text_config *c, const lk_prompt *prompt, lk_request *const *parts,
                  lk_ranking *ranking)
{
    lk_result *found = lk_alloc(c->parts * c->params.n_best, sizeof *found);
    size_t count = 0;
    if (!found)
        return LK_ERR_MEMORY;
    for (size_t part = 0; part < c->parts; part++) {
        const lk_results *results = lk_request_results(parts[part]);
        for (size_t i = 0; i < lk_results_count(results); i++, count++) {
            found[count] = *lk_results_get(results, i);
            found[count].index = count;
            found[count].cached = found->cached; /* later parts find what the first has read */
        }
    }
    const lk_result *unfinished = find_unfinished(found, count);
    if (c->parts > 1 && unfinished) { /* the best label may be in that part */
        found[0] = *unfinished;
        count = 1;
    } else if (c->parts > 1) {
        qsort(found, count, sizeof *found, best_first);
    }
    ranking->log_sum = c->info.weighs && !unfinished ? log_sum(found, count) : NAN;
    const lk_status status = keep_best(c, prompt, found, count, ranking);
    free(found);
    return status;
}

void lk_ranking_free(lk_ranking *ranking)
{
    for (size_t i = 0; i < ranking->count; i++)
        lk_result_text_clear(&ranking->texts[i]);
    free(ranking->texts);
}
