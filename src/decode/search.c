/* Beam search over a decoder. The device ranks each beam's tokens. It also selects among them, for
 * a window of steps at a time, unless guards or the caller must judge the candidates: then the host
 * selects, by the same rules, and writes the state back. */
#include "base/float_mode.h"
#include "base/memory.h"
#include "decode/beam.h"
#include "decode/generation.h"
#include "guard/state.h"

typedef struct searcher {
    lk_generation *g;
    lk_search state; /* the host's copy */
    lk_memory device_state, device_offers;
    lk_plan *plan;
    size_t steps;
    char **messages; /* [items]: why the host has failed one */

    /* Only if the host selects. */
    void *offers;      /* [inputs] */
    uint32_t *parents; /* [inputs] */
    int32_t *tokens;   /* room for one hypothesis */
} searcher;

/* Keeps the first failure of an item. */
static void fail_item(const searcher *s, size_t item, lk_status status)
{
    if (status == LK_OK || s->state.items[item].status != LK_OK)
        return;
    s->state.items[item].status = status;
    s->messages[item] = strdup(lk_last_error());
}

/* ---- Selecting on the host ---- */

static lk_status follow(const searcher *s, size_t item, lk_link link, lk_guard_state **guard)
{
    LK_TRY(lk_guard_fork(s->g->group.guards[item * s->state.rules.beams + link.parent], guard));
    return lk_guard_advance(*guard, link.token);
}

static void judge(void *user, size_t item, lk_tip *tip)
{
    const searcher *s = user;
    const lk_generate_params *params = &s->g->params;
    const lk_request *request = &s->g->group.requests[item];
    int ends = 0;
    if (request->guard) {
        lk_guard_state *guard;
        lk_status status = follow(s, item, tip->last, &guard);
        if (status == LK_OK && lk_guard_text_hash(guard, &tip->text))
            tip->text += !tip->text;
        if (status == LK_OK && !tip->finish)
            status = lk_guard_check_complete(guard, &ends);
        fail_item(s, item, status);
        lk_guard_release(guard);
    }
    if (!ends && params->ends && tip->finish != LK_FINISH_EOS) {
        lk_search_trace(&s->state, item, tip, s->tokens, NULL);
        ends = params->ends(params->user, request->prompt, s->tokens, tip->length);
    }
    if (ends)
        tip->finish = LK_FINISH_STOP;
}

static lk_status write_masks(const searcher *s, size_t item)
{
    lk_prompt_group *group = &s->g->group;
    for (size_t row = item * s->state.rules.beams; row < (item + 1) * s->state.rules.beams; row++) {
        if (!group->guards[row] || !lk_search_row_runs(&s->state, row))
            continue;
        const lk_status status = lk_guard_fill(group->guards[row], group->mask);
        fail_item(s, item, status == LK_ERR_EMPTY ? LK_OK : status); /* only this beam ends */
        LK_TRY(lk_group_set_frontier(group, row, NULL, 0));
    }
    s->state.items[item].done |= s->state.items[item].status != LK_OK;
    return LK_OK;
}

static void reorder_guards(const searcher *s, size_t item)
{
    const size_t width = s->state.rules.beams, first = item * width;
    lk_guard_state **guards = s->g->group.guards + first, *next[LK_MAX_BEAMS] = {0};
    for (size_t beam = 0; s->g->group.requests[item].guard && beam < width; beam++)
        if (lk_search_row_runs(&s->state, first + beam))
            fail_item(s, item, follow(s, item, s->state.beams[first + beam].last, &next[beam]));
    s->state.items[item].done |= s->state.items[item].status != LK_OK;
    for (size_t beam = 0; beam < width; beam++) {
        lk_guard_release(guards[beam]);
        guards[beam] = next[beam];
    }
}

/* Copies the bytes `first` to `end` of the state to the device. */
static lk_status write_state(const searcher *s, size_t first, size_t end)
{
    return lk_write(s->g->group.device, lk_slice(s->device_state, first, end - first),
                    (const char *)s->state.items + first, end - first);
}

static lk_status select_on_host(searcher *s)
{
    lk_prompt_group *group = &s->g->group;
    const lk_search_rules *rules = &s->state.rules;
    LK_TRY(lk_read_back(s->g, s->device_offers, s->offers, group->running * lk_offers_size(rules)));
    for (size_t first = 0; first < group->running; first += rules->beams) {
        const size_t item = group->rows[first] / rules->beams;
        const lk_float_mode mode = lk_float_mode_enter();
        lk_search_select(&s->state, item, lk_offers_at(rules, s->offers, first), judge, s);
        lk_float_mode_leave(mode);
        reorder_guards(s, item);
        LK_TRY(write_masks(s, item));
    }
    for (size_t i = 0; i < group->running; i++) {
        const uint32_t row = group->rows[i];
        const lk_link link = lk_search_link(&s->state, row, s->steps);
        group->tokens[i] = link.token;
        s->parents[i] = row - row % rules->beams + link.parent;
    }
    LK_TRY(write_state(s, 0, lk_search_size(rules, 0)));
    LK_TRY(write_state(s, lk_search_size(rules, s->steps - 1), lk_search_size(rules, s->steps)));
    LK_TRY(lk_group_write_inputs(group));
    return lk_write(group->device, s->g->decoder->parents, s->parents,
                    group->running * sizeof *s->parents);
}

/* ---- The loop ---- */

/* Items that are done leave the batch. */
static lk_status drop_done(const searcher *s)
{
    lk_prompt_group *group = &s->g->group;
    const size_t count = group->running;
    group->running = 0;
    for (size_t i = 0; i < count; i++) {
        const uint32_t row = group->rows[i];
        if (s->state.items[row / s->state.rules.beams].done)
            continue;
        group->tokens[group->running] =
            s->steps ? s->state.beams[row].last.token : group->tokens[i];
        group->rows[group->running++] = row;
    }
    return group->running == count ? LK_OK : lk_group_write_inputs(group);
}

static lk_status run_window(searcher *s)
{
    lk_generation *g = s->g;
    const lk_prompt_group *group = &g->group;
    size_t steps = s->offers ? 1 : lk_window_size(g, 0);
    for (size_t i = 0; i < group->running; i += s->state.rules.beams)
        steps = lk_window_limit(g, steps, group->rows[i], s->steps);
    for (; steps; steps--, g->results->timings.steps++) {
        LK_TRY(lk_decoder_run(g->decoder, group->running, s->plan, !s->offers));
        s->steps++;
        if (s->offers) {
            LK_TRY(select_on_host(s));
            LK_TRY(g->decoder->ops->reorder(g->decoder, group->running));
        }
    }
    if (!s->offers)
        LK_TRY(
            lk_read_back(g, s->device_state, s->state.items, lk_search_size(&s->state.rules, 0)));
    return drop_done(s);
}

static lk_status fill_entry(const searcher *s, size_t item, const lk_tip *tip, lk_entry *entry)
{
    LK_TRY(lk_entry_resize(entry, tip->length));
    lk_search_trace(&s->state, item, tip, entry->tokens, entry->logprobs);
    entry->result.total = tip->total;
    entry->result.score = tip->score;
    entry->result.finish = tip->finish ? tip->finish : LK_FINISH_CANCELLED;
    return LK_OK;
}

/* An item that has failed gives one result, with the best that it had. */
static lk_status collect(const searcher *s)
{
    lk_generation *g = s->g;
    if (!s->offers)
        LK_TRY(lk_read_back(g, s->device_state, s->state.items,
                            lk_search_size(&s->state.rules, s->steps)));
    for (size_t item = 0; item < g->group.count; item++) {
        const lk_search_item *state = &s->state.items[item];
        lk_entry *entries = lk_results_entry(g->results, g->group.requests[item].prompt, 0);
        lk_tip ranked[LK_MAX_BEAMS];
        const size_t count = lk_search_rank(&s->state, item, ranked);
        for (size_t i = 0; i < lk_min(count, state->status ? 1 : g->params.n_best); i++)
            LK_TRY(fill_entry(s, item, &ranked[i], &entries[i]));
        if (state->status != LK_OK)
            lk_entry_fail(entries, s->messages[item]
                                       ? lk_fail(state->status, "%s", s->messages[item])
                                       : lk_search_status(state));
        g->results->timings.generated_tokens += state->steps;
    }
    return LK_OK;
}

static lk_status set_up(searcher *s)
{
    lk_generation *g = s->g;
    lk_decoder *decoder = g->decoder;
    lk_search_rules rules = g->rules;
    const int on_host = g->group.guarded || g->params.ends;
    const size_t rows = decoder->row_count;
    size_t longest = 0;
    rules.items = (uint32_t)g->group.count;
    rules.offers += on_host ? rules.beams : 0; /* for those that the judge ends */
    for (size_t row = 0; row < rows; row++)
        longest = lk_max(longest, decoder->limits[row]);

    const size_t size = lk_search_size(&rules, longest);
    void *state = lk_alloc(size, 1);
    if (!state)
        return LK_ERR_MEMORY;
    s->state = lk_search_at(&rules, state);
    if (!(s->messages = lk_alloc(rules.items, sizeof *s->messages)) ||
        (on_host && !((s->offers = lk_alloc(rows, lk_offers_size(&rules))) &&
                      (s->parents = lk_alloc(rows, sizeof *s->parents)) &&
                      (s->tokens = lk_alloc(longest, sizeof *s->tokens)))))
        return LK_ERR_MEMORY;

    s->device_state = lk_arena_memory(&decoder->arena, size, 1, NULL);
    s->device_offers = lk_arena_memory(&decoder->arena, rows, lk_offers_size(&rules), NULL);
    const lk_op op = {LK_OP_BEAM, .beam = {g->group.batch, decoder->logits, decoder->vocab, rules,
                                           s->device_state, s->device_offers, !on_host,
                                           decoder->tokens, decoder->parents}};
    s->plan = lk_arena_plan(&decoder->arena, &op, 1, rows);
    LK_TRY(decoder->arena.status);
    for (size_t item = 0; item < rules.items; item++) {
        lk_search_begin(&s->state, item, decoder->limits[item * rules.beams],
                        g->params.length_offset);
        LK_TRY(write_masks(s, item));
    }
    LK_TRY(write_state(s, 0, lk_search_size(&rules, 0)));
    return drop_done(s);
}

lk_status lk_run_search(lk_generation *g)
{
    searcher s = {.g = g};
    lk_status status = set_up(&s);
    const int started = status == LK_OK;
    while (status == LK_OK && g->group.running)
        if ((status = run_window(&s)) == LK_OK && g->group.running)
            status = lk_check_cancelled(g);

    if (started) { /* collecting may set other messages */
        char message[LK_MESSAGE_SIZE];
        lk_error_save(message);
        const lk_status collected = collect(&s);
        status = status == LK_OK ? collected : lk_fail(status, "%s", message);
    }
    for (size_t item = 0; s.messages && item < g->group.count; item++)
        free(s.messages[item]);
    free(s.messages);
    free(s.state.items);
    free(s.offers);
    free(s.parents);
    free(s.tokens);
    return status;
}
