/* Fills in what the caller left open from the model's generation settings (docs/defaults.md). */
#include "base/memory.h"
#include "completion/composition.h"
#include "model/model.h"
#include "rules/lists.h"

static lk_status add_eos(lk_text_config *c, int32_t id)
{
    lk_sample_params *sampling = &c->sampling;
    if (id < 0 || lk_is_eos(sampling, id))
        return LK_OK;
    int32_t *ids = lk_alloc(sampling->eos_count + 1, sizeof id);
    if (!ids)
        return LK_ERR_MEMORY;
    ids[0] = id;
    for (size_t i = 0; i < sampling->eos_count; i++)
        ids[i + 1] = sampling->eos_ids[i];
    free(c->own_eos_ids);
    sampling->eos_ids = c->own_eos_ids = ids;
    sampling->eos_count++;
    return LK_OK;
}

/* A stop string that is one special token ends a turn. So a minimum length or a guard bans it as
 * it does an EOS, or the model would go on to write the next turn. */
static lk_status ban_early_stop(lk_text_config *c, const char *stop)
{
    int32_t *ids;
    size_t count;
    LK_TRY(lk_tokenizer_encode(c->tokenizer, stop, strlen(stop), LK_ENCODE_PARSE_SPECIAL, &ids,
                               &count));
    const int32_t id = count == 1 && lk_tokenizer_is_special(c->tokenizer, *ids) ? *ids : -1;
    free(ids);
    const char *name = id < 0 ? "" : lk_tokenizer_piece(c->tokenizer, id, NULL);
    return strcmp(name, stop) == 0 ? add_eos(c, id) : LK_OK;
}

static bool ignores(const lk_text_config *c, const char *key)
{
    return lk_is_listed(key, c->given.ignored_settings, c->given.ignored_count);
}

/* A key that would not be ignored after all must not pass for one that is. */
static lk_status check_ignored(const lk_text_config *c, const lk_defaults *defaults)
{
    for (size_t i = 0; i < c->given.ignored_count; i++) {
        const char *key = c->given.ignored_settings[i];
        LK_TRY(LK_NEED(key));
        bool found = strcmp(key, "max_length") == 0 || strcmp(key, "stop_strings") == 0;
        for (size_t j = 0; j < defaults->unsupported_count; j++)
            found |= strcmp(key, defaults->unsupported[j].key) == 0;
        if (!found)
            return lk_fail(
                LK_ERR_ARGUMENT,
                "cannot ignore \"%.100s\"; expected max_length, stop_strings, or a setting "
                "of the model that is not supported",
                key);
    }
    return LK_OK;
}

/* Whether a field of the sampling parameters is the model's wish and not the user's. */
#define INHERITED(field)                \
    (sampling->field == model->field && \
     !lk_options_given(c->given.options, LK_FIELD(sampling.field)))

/* A model's penalties are meant for running text. Among choices they would favour those that the
 * prompt does not name, and a ban would drop a choice and leave its share to the others. */
static void lift_penalties(lk_text_config *c, const lk_sample_params *model)
{
    lk_sample_params *sampling = &c->sampling;
    if (INHERITED(repetition_penalty))
        sampling->repetition_penalty = 1;
    if (sampling->biases == model->biases)
        sampling->biased.count = 0;
    const bool all = lk_classifies(&c->given);
    if (all || INHERITED(no_repeat_ngram))
        sampling->no_repeat_ngram = 0;
    if (all || sampling->min_length == model->min_length)
        sampling->min_length = 0;
    if (all || INHERITED(min_new_tokens))
        sampling->min_new_tokens = 0;
    if (all || sampling->banned.ids == model->banned.ids)
        sampling->banned.count = 0;
}

/* Each logit bias joins the biased sequences, as one of a single token. */
static lk_status add_logit_biases(lk_text_config *c)
{
    const lk_completer_params *p = &c->given;
    const lk_sequences old = c->sampling.biased;
    const size_t old_ids = lk_sequences_id_count(&old), count = old.count + p->logit_bias_count;
    float *biases = c->own_biases = lk_alloc(3 * count - old.count + old_ids, sizeof *biases);
    if (!biases)
        return LK_ERR_MEMORY;
    uint32_t *lengths = (uint32_t *)(biases + count);
    int32_t *ids = (int32_t *)(lengths + count);
    for (size_t i = 0; i < old_ids; i++)
        ids[i] = old.ids[i];
    for (size_t i = 0; i < old.count; i++) {
        biases[i] = c->sampling.biases[i];
        lengths[i] = old.lengths[i];
    }
    for (size_t i = 0; i < p->logit_bias_count; i++) {
        const lk_logit_bias b = p->logit_biases[i];
        if ((size_t)b.id >= c->model->vocab)
            return lk_fail(LK_ERR_ARGUMENT, "a logit bias is for token %d; expected 0 to %zu", b.id,
                           c->model->vocab - 1);
        biases[old.count + i] = b.bias;
        lengths[old.count + i] = 1;
        ids[old_ids + i] = b.id;
    }
    c->sampling.biased = (lk_sequences){ids, lengths, count};
    c->sampling.biases = biases;
    return LK_OK;
}

static lk_status set_up_sampling(lk_text_config *c, const lk_sample_params *model)
{
    const lk_completer_params *p = &c->given;
    if (lk_chooses(p))
        lift_penalties(c, model);
    /* A model's configuration may list only the end of a text, and leave out that of a turn. */
    if (p->flags & LK_COMPLETE_CHAT && c->tokenizer && c->sampling.eos_ids == model->eos_ids)
        LK_TRY(add_eos(c, lk_tokenizer_turn_end(c->tokenizer)));
    LK_TRY(lk_sample_params_check(&c->sampling));
    return p->logit_bias_count ? add_logit_biases(c) : LK_OK;
}

static lk_status set_up_stream(lk_text_config *c)
{
    const lk_completer_params *p = &c->given;
    const bool continues = c->model->start_token < 0 && !(p->flags & LK_COMPLETE_CHAT);
    const bool own = p->stop_count || lk_guards_text(p) || ignores(c, "stop_strings");
    c->stream = (lk_text_stream_params)LK_TEXT_STREAM_PARAMS_INIT;
    c->stream.stops = own ? p->stops : c->model->stops;
    c->stream.stop_count = own ? p->stop_count : c->model->stop_count;
    c->stream.flags =
        (continues ? LK_STREAM_CONTINUES : 0) | (lk_reads_text(p) ? LK_STREAM_VERBATIM : 0);
    c->stream.named_ids = c->named_ids;
    c->stream.named_count = c->named_count;
    if (!c->stream.stop_count)
        return LK_OK;
    if (!c->tokenizer)
        return lk_fail(LK_ERR_ARGUMENT, "the model sets stop_strings, which need a tokenizer");
    lk_text_stream *trial;
    LK_TRY(lk_text_stream_create(c->tokenizer, &c->stream, &trial));
    lk_text_stream_destroy(trial);
    c->given.stops = c->stream.stops; /* so the thinking avoids the model's own, too */
    c->given.stop_count = c->stream.stop_count;
    const bool may_be_early = c->sampling.min_new_tokens || c->sampling.min_length ||
                              lk_thinks(p) || (lk_guards_stops(p) && !lk_classifies(p));
    for (size_t i = 0; may_be_early && i < c->stream.stop_count; i++)
        LK_TRY(ban_early_stop(c, c->stream.stops[i]));
    return LK_OK;
}

/* A guard ends its text itself, and a lower limit could only force that ending, or cut thoughts
 * before their answer. No choice takes more tokens than one for each byte, one for a dropped space
 * and its EOS. */
static size_t guarded_limit(const lk_text_config *c)
{
    size_t longest = lk_chooses(&c->given) && !lk_composes(&c->given) ? 0 : SIZE_MAX;
    for (size_t i = 0; i < c->given.choice_count; i++)
        longest = lk_max(longest, c->given.choices[i].size);
    return lk_min(lk_add(longest, 2), lk_min(c->model->context, LK_MAX_HISTORY));
}

/* Many files give their context as max_length, which says nothing of a result's length. */
static void set_up_lengths(lk_text_config *c, size_t trained_context)
{
    const lk_model_info *model = c->model;
    lk_generate_params *params = &c->params;
    if (lk_guards_text(&c->given) || (c->given.reply && c->given.reply->thinking))
        params->max_tokens = guarded_limit(c);
    if (c->given.max_tokens || model->max_tokens) {
        params->max_tokens = c->given.max_tokens ? c->given.max_tokens : model->max_tokens;
    } else if (model->max_length && !lk_chooses(&c->given) && !ignores(c, "max_length")) {
        params->max_length = model->max_length;
        if (model->max_length < trained_context || model->start_token >= 0)
            params->max_tokens = lk_min(model->max_length, LK_MAX_HISTORY);
    }
    if (!c->given.max_tokens && c->given.think_tokens != SIZE_MAX)
        params->max_tokens =
            lk_min(lk_add(params->max_tokens, c->given.think_tokens), LK_MAX_HISTORY);
}

static void set_up_beams(lk_text_config *c)
{
    const lk_completer_params *p = &c->given;
    lk_generate_params *params = &c->params;
    const size_t most = lk_classifies(p) ? p->choice_count : params->beams;
    c->sampling.temperature = 0;
    c->info.results = lk_min(lk_max(p->n_best ? p->n_best : c->model->results, 1), most);
    c->info.weighs = lk_chooses(p);
    params->flags |= c->info.weighs ? LK_GENERATE_ANY_EOS : 0;
    /* Probabilities sum over all results, and stop strings can make two texts the same. */
    params->n_best = c->info.weighs || c->stream.stop_count ? params->beams : c->info.results;
    /* A guard lets likely tokens pad a text, which any length penalty above 0 rewards. */
    params->length_penalty = !isnan(p->length_penalty) ? p->length_penalty
                             : lk_guards_text(p)       ? 0
                                                       : c->model->length_penalty;
    params->early_stopping =
        p->early_stopping == -1 ? c->model->early_stopping : (lk_early_stopping)p->early_stopping;
    params->diversity_rate = p->diversity_rate;
    /* The likeliest JSON value tends to be the emptiest, as each item of a list costs probability.
     * So a list of values starts with the greedy one, unless the caller has set the ranking. */
    if (p->schema.data && (c->info.results > 1 || !p->beams) && isnan(p->length_penalty) &&
        p->diversity_rate == 0 && p->early_stopping == -1)
        params->flags |= LK_GENERATE_GREEDY_FIRST;
}

static void set_up_samples(lk_text_config *c)
{
    c->info.draws = c->sampling.temperature > 0;
    if (c->info.draws && !c->given.samples)
        c->params.samples = c->model->results;
    c->info.results = c->params.samples;
    if (!lk_options_given(c->given.options, LK_FIELD(params.beams)))
        c->info.unused_option = lk_options_given_with(c->given.options, LK_ROW_NEEDS_BEAMS);
}

lk_status lk_config_apply_defaults(lk_text_config *c, const lk_model *model)
{
    const lk_completer_params *p = &c->given;
    const lk_defaults *defaults = &model->config.defaults;
    lk_generate_params *params = &c->params;
    LK_TRY(check_ignored(c, defaults));
    LK_TRY(set_up_sampling(c, &defaults->sampling));
    LK_TRY(lk_config_apply_reply(c));
    LK_TRY(set_up_stream(c));
    LK_TRY(lk_config_drop_choices(c));

    *params = (lk_generate_params)LK_GENERATE_PARAMS_INIT;
    params->sampling = &c->sampling;
    params->flags = p->flags & LK_COMPLETE_LOGPROBS ? LK_GENERATE_LOGPROBS : 0;
    params->flags |= p->no_drafts ? LK_GENERATE_NO_DRAFTS : 0;
    params->window = p->window;
    params->top_logprobs = p->top_logprobs;
    params->samples = lk_max(p->samples, 1);
    set_up_lengths(c, model->config.context);
    params->beams = lk_choose_beams(p, c->model);
    LK_TRY(lk_check_count("beams", params->beams, LK_MAX_BEAMS));
    if (!lk_classifies(p))
        LK_TRY(lk_check_count("n_best", lk_max(p->n_best, 1), params->beams));
    LK_TRY(lk_check_count("samples", params->samples, LK_MAX_ROWS));
    if (params->top_logprobs && params->beams > 1)
        return lk_fail(LK_ERR_ARGUMENT, "%s does not go with a beam search or ranked choices",
                       p->options ? lk_options_name(p->options, LK_FIELD(params.top_logprobs))
                                  : "top_logprobs");
    c->info.beams = params->beams;
    (params->beams > 1 ? set_up_beams : set_up_samples)(c);

    const bool chosen = p->beams || p->n_best > 1 || lk_chooses(p);
    const unsigned mode = lk_mode_of(params->beams, &c->sampling) | (chosen ? 0 : LK_MODE_UNCHOSEN);
    const lk_status status =
        lk_defaults_check_mode(defaults, mode, p->ignored_settings, p->ignored_count);
    return status == LK_OK ? LK_OK
                           : lk_fail(status, "%s; to go without it, list it as a setting to ignore",
                                     lk_last_error());
}
