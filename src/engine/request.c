/* Makes a request from a prompt: its checks, seed, decoder input, token budget and guards. */
#include "engine/request.h"

#include "base/memory.h"
#include "sampling/beam_step.h"
#include "sampling/params.h"

static lk_status adopt_sampling(lk_sample_params *sampling, const lk_sample_params *given,
                                const lk_generate_params *params)
{
    LK_TRY(lk_params_adopt(sampling, given));
    if (!given || params->beams > 1)
        sampling->temperature = 0;
    if (sampling->draw == LK_DRAW_UNIFORM)
        return lk_fail(LK_ERR_ARGUMENT,
                       "LK_DRAW_UNIFORM gives one number, and generation needs one a token");
    return LK_OK;
}

static lk_status make_rules(lk_search_rules *rules, const lk_generate_params *p)
{
    const lk_beam_params beam = {sizeof beam,
                                 1,
                                 p->beams,
                                 .length_penalty = p->length_penalty,
                                 .diversity_rate = p->diversity_rate,
                                 .early_stopping = p->early_stopping,
                                 .flags = p->flags & LK_GENERATE_NORMALIZED ? LK_BEAM_LOGPROBS : 0};
    return lk_search_rules_init(rules, &beam);
}

lk_status lk_request_params(lk_generate_params *p, const lk_generate_params *given)
{
    lk_search_rules rules;
    lk_sample_params sampling;
    *p = (lk_generate_params)LK_GENERATE_PARAMS_INIT;
    LK_TRY(lk_adopt(p, given, "lk_generate_params"));
    LK_TRY(lk_check_count("max_tokens", p->max_tokens, LK_MAX_HISTORY));
    LK_TRY(lk_check_count("samples", p->samples, LK_MAX_ROWS));
    if (p->batch_rows)
        LK_TRY(lk_check_count("batch_rows", p->batch_rows, LK_MAX_ROWS));
    if (p->window)
        LK_TRY(lk_check_count("window", p->window, LK_MAX_WINDOW));
    if (p->flags &
        ~(uint64_t)(LK_GENERATE_LOGPROBS | LK_GENERATE_NORMALIZED | LK_GENERATE_GREEDY_FIRST |
                    LK_GENERATE_ANY_EOS | LK_GENERATE_RESERVE_EOS | LK_GENERATE_NO_REUSE |
                    LK_GENERATE_NO_DRAFTS | LK_GENERATE_INEXACT_DRAFTS | LK_GENERATE_SCORE))
        return lk_fail(LK_ERR_ARGUMENT, "flags has bits that this version does not know");
    if (p->flags & LK_GENERATE_GREEDY_FIRST && (p->length_penalty != 0 || p->diversity_rate != 0))
        return lk_fail(LK_ERR_ARGUMENT,
                       "LK_GENERATE_GREEDY_FIRST needs length_penalty and diversity_rate to be 0");
    LK_TRY(make_rules(&rules, p));
    LK_TRY(lk_check_count("n_best", p->n_best, p->beams));
    if (p->beams > 1 && p->samples > 1)
        return lk_fail(LK_ERR_ARGUMENT, "samples is %zu; expected 1, as beam search draws none",
                       p->samples);
    if (p->flags & LK_GENERATE_SCORE && p->beams * p->samples > 1)
        return lk_fail(LK_ERR_ARGUMENT, "LK_GENERATE_SCORE needs beams and samples to be 1");
    if (p->top_logprobs) {
        LK_TRY(lk_check_count("top_logprobs", p->top_logprobs, LK_MAX_TOP_LOGPROBS));
        if (p->beams > 1)
            return lk_fail(LK_ERR_ARGUMENT, "top_logprobs does not go with a beam search");
        p->flags |= LK_GENERATE_LOGPROBS;
    }
    return adopt_sampling(&sampling, p->sampling, p);
}

static lk_status set_seed(lk_sample_params *sampling, const uint64_t *given)
{
    if (given)
        sampling->seed = *given;
    if (!lk_params_use_seed(sampling) && sampling->seed == LK_SEED_RANDOM)
        sampling->seed = 0;
    return lk_seed_resolve(&sampling->seed);
}

static int32_t *append(int32_t *to, const int32_t *ids, size_t count)
{
    if (count)
        memcpy(to, ids, count * sizeof *ids);
    return to + count;
}

/* With an encoder the prompt is the source, and the decoder starts from its start token. */
static lk_status copy_ids(lk_request *r, const lk_decoder *decoder, const lk_prompt *prompt,
                          const int32_t *scored)
{
    const size_t encodes = decoder->start_token >= 0,
                 scored_count = scored ? r->params.max_tokens : 0;
    if (prompt->forced_count && !encodes)
        return lk_fail(LK_ERR_ARGUMENT, "forced tokens need a model with an encoder");
    const size_t count = encodes + prompt->count + prompt->forced_count + scored_count;
    int32_t *end = r->ids = lk_alloc(count + lk_params_list_words(&r->sampling), sizeof *end);
    if (!end)
        return LK_ERR_MEMORY;
    end = append(end, &decoder->start_token, encodes);
    end = encodes ? append(end, prompt->forced, prompt->forced_count)
                  : append(end, prompt->ids, prompt->count);
    r->sampling.history = r->ids;
    r->sampling.history_count = (size_t)(end - r->ids);
    r->id_count = r->sampling.history_count + (scored ? scored_count - 1 : 0);
    r->source = end = append(end, scored, scored_count);
    r->source_count = encodes ? prompt->count : 0;
    lk_params_move_lists(&r->sampling, append(end, prompt->ids, r->source_count));
    const lk_prefix prefix = {r->ids, r->sampling.history_count - 1, r->source, r->source_count};
    return lk_decoder_check_prefix(decoder, &prefix);
}

/* `asked` is the budget that the context has not cut. */
static lk_status start_guard(lk_request *r, const lk_decoder *decoder, const lk_prompt *prompt,
                             size_t asked)
{
    lk_guard_params params = LK_GUARD_PARAMS_INIT;
    params.guards = prompt->guards ? prompt->guards : r->params.guards;
    params.guard_count = prompt->guards ? prompt->guard_count : r->params.guard_count;
    params.vocab = decoder->vocab;
    params.max_tokens = r->max_tokens;
    params.eos_ids = r->sampling.eos_ids;
    params.eos_count = r->sampling.eos_count;
    params.eos_reserve = (r->params.flags & LK_GENERATE_RESERVE_EOS) != 0;
    const lk_status status = params.guard_count ? lk_guard_start(&params, &r->guard) : LK_OK;
    if (status != LK_ERR_EMPTY || r->max_tokens == asked)
        return status;

    /* The context is at fault if max_tokens alone would do. */
    params.max_tokens = asked;
    LK_TRY(lk_guard_start(&params, &r->guard));
    return lk_fail(
        LK_ERR_EMPTY,
        "the context of %zu tokens has room for %zu more, which is too few for the guard",
        decoder->context, r->max_tokens);
}

static lk_status set_budget(lk_request *r, const lk_decoder *decoder, const lk_prompt *prompt)
{
    const size_t most = r->params.max_length, length = r->sampling.history_count;
    if (most && length >= most)
        return lk_fail(LK_ERR_LIMIT,
                       "the prompt has %zu tokens, which leaves no room in the max_length of %zu; "
                       "give max_tokens in its place",
                       length, most);
    const size_t asked = lk_min(r->params.max_tokens, most ? most - length : SIZE_MAX);
    r->max_tokens = lk_min(asked, decoder->context - (length - 1));
    return start_guard(r, decoder, prompt, asked);
}

static lk_status set_up_search(lk_request *r, const lk_decoder *decoder)
{
    const uint64_t flags = r->params.flags;
    LK_TRY(lk_decoder_check_rows(decoder, r->params.beams));
    LK_TRY(make_rules(&r->rules, &r->params));
    LK_TRY(lk_search_rules_fit_eos(&r->rules, &r->sampling));
    if (flags & LK_GENERATE_GREEDY_FIRST) {
        r->rules.early_stopping = LK_EARLY_STOPPING_FALSE;
        r->rules.flags |= LK_BEAM_PENALIZE_LOGITS;
    }
    r->host_selects =
        r->guard || r->params.ends || flags & (LK_GENERATE_GREEDY_FIRST | LK_GENERATE_ANY_EOS);
    r->rules.candidates += r->host_selects ? r->rules.beams : 0; /* spares: the host may end some */
    return LK_OK;
}

/* Only a greedy choice can be verified from a draft's best tokens. */
static size_t choose_window(const lk_request *r, const lk_decoder *decoder)
{
    const lk_backend *backend = decoder->device->backend;
    if (r->kind == &lk_scoring_kind || r->host_selects ||
        (r->guard && (r->sampling.temperature > 0 || !decoder->rewinds)))
        return 1;
    return r->params.window ? r->params.window
           : r->guard       ? backend->guarded_window
                            : backend->window;
}

/* Leaves of the request only what scoring reads. Its length is that of the prompt's `forced`. */
static lk_status set_up_scoring(lk_request *r, const lk_decoder *decoder, lk_prompt *prompt)
{
    const size_t count = prompt->forced_count,
                 before = decoder->start_token < 0 ? prompt->count : 1;
    if (!count)
        return lk_fail(LK_ERR_ARGUMENT, "there is no token to score");
    if (lk_add(before - 1, count) > decoder->context)
        return lk_fail(LK_ERR_LIMIT, "the sequence has %zu tokens, but the context holds %zu",
                       lk_add(before, count), decoder->context);
    *prompt = (lk_prompt){sizeof *prompt, prompt->ids, .count = prompt->count};
    r->params.sampling = NULL;
    r->params.guard_count = r->params.max_length = 0;
    r->params.max_tokens = count;
    return LK_OK;
}

lk_status lk_request_make(const lk_decoder *decoder, const lk_prompt *given,
                          const lk_generate_params *params, lk_request **request)
{
    lk_prompt prompt = LK_PROMPT_INIT;
    lk_request *r = *request = lk_alloc(1, sizeof *r);
    if (!r)
        return LK_ERR_MEMORY;
    r->dropped = 1;
    r->params = *params;
    r->vocab = decoder->vocab;
    const int scores = (params->flags & LK_GENERATE_SCORE) != 0;
    r->kind = scores ? &lk_scoring_kind : params->beams > 1 ? &lk_search_kind : &lk_sampling_kind;
    LK_TRY(lk_adopt(&prompt, given, "lk_prompt"));
    if (!prompt.count)
        return lk_fail(LK_ERR_ARGUMENT, "the prompt is empty");
    LK_TRY(lk_decoder_check_ids(decoder, prompt.ids, prompt.count));
    LK_TRY(lk_decoder_check_ids(decoder, prompt.forced, prompt.forced_count));
    const int32_t *scored = scores ? prompt.forced : NULL;
    if (scores)
        LK_TRY(set_up_scoring(r, decoder, &prompt));
    LK_TRY(adopt_sampling(&r->sampling, prompt.sampling ? prompt.sampling : r->params.sampling,
                          params));
    LK_TRY(set_seed(&r->sampling, prompt.seed));
    LK_TRY(copy_ids(r, decoder, &prompt, scored));
    LK_TRY(set_budget(r, decoder, &prompt));
    if (params->beams > 1)
        LK_TRY(set_up_search(r, decoder));
    r->window = choose_window(r, decoder);

    if (!(r->tasks = lk_alloc(params->samples, sizeof *r->tasks)))
        return LK_ERR_MEMORY;
    r->task_count = r->unended = params->samples;
    for (size_t i = 0; i < r->task_count; i++)
        r->tasks[i] = (lk_task){.request = r, .sample = (uint32_t)i};
    return LK_OK;
}

void lk_request_trim(lk_request *r)
{
    if (!r)
        return;
    lk_guard_release(r->guard);
    free(r->ids);
    free(r->tasks);
    *r =
        (lk_request){.results = r->results, .owns_results = r->owns_results, .dropped = r->dropped};
    if (!r->dropped)
        return;
    if (r->owns_results)
        lk_results_destroy(r->results);
    free(r);
}
