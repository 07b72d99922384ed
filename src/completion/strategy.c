/* Greedy decoding, sampling or beam search? This decides it from the options and the model's
 * defaults, and refuses options that contradict each other. */
#include "base/memory.h"
#include "completion/composition.h"

#define NAME(member) lk_options_name(o, LK_FIELD(member))
#define GIVEN(member) lk_options_given(o, LK_FIELD(member))
#define conflict(...) lk_fail(LK_ERR_ARGUMENT, __VA_ARGS__)

/* An option that only sampling reads turns it on. That, or any temperature, rules out the search
 * that the model or a list of choices would start. */
static void apply(const lk_options *o, lk_option_fields *f)
{
    const bool samples = lk_options_given_with(o, LK_ROW_SAMPLES);
    if (samples && f->sampling.temperature <= 0)
        f->sampling.temperature = 1;
    lk_options_write(o, f);
    if ((samples || GIVEN(sampling.temperature)) && !f->params.beams && f->params.n_best <= 1)
        f->params.beams = 1;
}

size_t lk_choose_beams(const lk_completer_params *p, const lk_model_info *model)
{
    if (p->beams)
        return p->beams;
    /* Each label takes at most one beam, so none is lost. */
    if (lk_classifies(p))
        return lk_max(lk_div_up(p->choice_count, lk_div_up(p->choice_count, LK_MAX_BEAMS)), 2);
    const size_t wanted = p->n_best ? p->n_best : model->beams == 1 ? 1 : model->results;
    if (wanted == 1 || !lk_guards_text(p))
        return lk_min(lk_max(model->beams, p->n_best), LK_MAX_BEAMS);
    /* The tokenisations of one text take a beam each, and give one result. A schema's search
     * follows the greedy result, so its width matters only to the others. */
    const size_t factor = p->schema.data ? 2 : 4;
    return lk_min(lk_max(lk_mul(factor, lk_max(wanted, 4)), model->beams), LK_MAX_BEAMS);
}

static lk_status check_search(const lk_options *o, const lk_option_fields *f)
{
    const size_t beams = f->params.beams, n_best = f->params.n_best;
    const char *sampling = lk_options_given_with(o, LK_ROW_SAMPLES);
    if (!sampling && GIVEN(sampling.temperature) && f->sampling.temperature > 0)
        sampling = NAME(sampling.temperature);
    if (beams && n_best > beams)
        return conflict("%s is %zu; expected at most %s, which is %zu", NAME(params.n_best), n_best,
                        NAME(params.beams), beams);
    if (n_best > LK_MAX_BEAMS && !lk_classifies(&f->params))
        return conflict("%s is %zu; expected a whole number from 1 to %d", NAME(params.n_best),
                        n_best, LK_MAX_BEAMS);
    if (sampling && beams > 1)
        return conflict("%s does not go with %s, which never samples", sampling,
                        NAME(params.beams));
    if (sampling && n_best > 1)
        return conflict("%s does not go with %s; %s draws several results", sampling,
                        NAME(params.n_best), NAME(params.samples));
    return LK_OK;
}

static lk_status check_guards(const lk_options *o, const lk_option_fields *f)
{
    const lk_completer_params *p = &f->params;
    const char *choices = NAME(params.choices), *regex = NAME(params.regex),
               *schema = NAME(params.schema), *grammar = NAME(params.grammar);
    const bool ngram = GIVEN(sampling.no_repeat_ngram) && f->sampling.no_repeat_ngram;
    const bool minimum = GIVEN(sampling.min_new_tokens) && f->sampling.min_new_tokens;
    if (lk_calls_tools(p) && (lk_guards_text(p) > 1 || p->guard_after.data))
        return conflict("tools do not go with %s; of the guards on the text, they go only with %s",
                        p->choice_count   ? choices
                        : p->regex.data   ? regex
                        : p->grammar.data ? grammar
                                          : NAME(params.guard_after),
                        schema);
    if (lk_guards_text(p) > 1)
        return conflict("give just one of these: %s, %s, %s or %s", choices, regex, schema,
                        grammar);
    if (p->guard_after.data && !lk_guards_text(p))
        return conflict("%s needs one of these: %s, %s, %s or %s", NAME(params.guard_after),
                        choices, regex, schema, grammar);
    if (lk_guards_stops(p) && minimum)
        return conflict("%s does not go with %s under a guard: a stop string that came too early "
                        "would spoil the match",
                        NAME(sampling.min_new_tokens), NAME(params.stops));
    if (lk_classifies(p) && (ngram || minimum))
        return conflict("%s does not go with ranking every %s: it would drop some",
                        ngram ? NAME(sampling.no_repeat_ngram) : NAME(sampling.min_new_tokens),
                        *choices == '-' ? choices : "choice");
    if (GIVEN(params.allowed_ids) && !p->allowed_count)
        return conflict("%s is empty, which leaves no token", NAME(params.allowed_ids));
    return GIVEN(params.choices) && !p->choice_count ? conflict("%s is empty", choices) : LK_OK;
}

lk_status lk_options_resolve(const lk_options *o, lk_option_fields *fields)
{
    apply(o, fields);
    LK_TRY(check_search(o, fields));
    return check_guards(o, fields);
}

static lk_option_fields without_model(const lk_options *o)
{
    lk_option_fields f = {LK_COMPLETER_PARAMS_INIT, LK_SAMPLE_PARAMS_INIT,
                          LK_TEXT_GUARD_PARAMS_INIT, NULL, 0};
    if (o)
        apply(o, &f);
    return f;
}

lk_status lk_options_check(const lk_options *o, size_t prompts)
{
    LK_TRY(LK_NEED(o));
    lk_option_fields f = without_model(o);
    if (prompts && f.seed_count > 1 && f.seed_count != prompts)
        return conflict("%s has %zu seeds for %zu prompt%s; expected one, or one for each",
                        NAME(seeds), f.seed_count, prompts, prompts == 1 ? "" : "s");
    return lk_options_resolve(o, &f);
}

static lk_status check_phrases(const lk_completer_params *p, const lk_vocabulary *vocabulary,
                               lk_guard *guard)
{
    lk_compose_params params;
    lk_guard *composed = NULL;
    lk_status status = lk_plan_composition(p, NULL, &params);
    params.guard = guard;
    if (status == LK_OK)
        status = lk_guard_compose(vocabulary, &params, &composed);
    lk_guard_destroy(composed);
    free((void *)params.stops);
    return status;
}

/* There is no tokenizer yet, so the vocabulary has a token for each byte. */
lk_status lk_options_check_pattern(const lk_options *o)
{
    const lk_option_fields f = without_model(o);
    const bool has_pattern = f.params.regex.data || f.params.schema.data || f.params.grammar.data;
    if (!has_pattern && !lk_composes(&f.params))
        return LK_NEED(o);
    char bytes[256];
    lk_text pieces[LK_COUNT(bytes)];
    for (size_t i = 0; i < LK_COUNT(bytes); i++) {
        bytes[i] = (char)i;
        pieces[i] = (lk_text){&bytes[i], 1};
    }
    lk_vocabulary *vocabulary;
    lk_guard *guard = NULL;
    LK_TRY(lk_vocabulary_create(pieces, LK_COUNT(pieces), 0, &vocabulary));
    lk_status status =
        has_pattern ? lk_compile_guard(&f.params, &f.text_guard, vocabulary, &guard) : LK_OK;
    if (status == LK_OK && lk_composes(&f.params))
        status = check_phrases(&f.params, vocabulary, guard);
    lk_guard_destroy(guard);
    lk_vocabulary_destroy(vocabulary);
    return status;
}

uint32_t lk_options_traits(const lk_options *o)
{
    const lk_completer_params p = without_model(o).params;
    return (p.stop_count || lk_reads_text(&p) ? LK_OPTIONS_NEED_TOKENIZER : 0) |
           (lk_guards_text(&p) ? LK_OPTIONS_GUARD_TEXT : 0) |
           (lk_classifies(&p) ? LK_OPTIONS_CLASSIFY : 0);
}
