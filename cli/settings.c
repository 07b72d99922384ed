#include "settings.h"

static size_t clamp(size_t value, size_t low, size_t high)
{
    return value < low ? low : value > high ? high : value;
}

static size_t default_width(const settings *s, const options *o, const lk_model_info *model)
{
    if (options_classify(o)) {
        /* A step offers at most one candidate for each choice and way to end it, so none is lost.
         */
        const size_t endings = s->sampling.eos_count ? s->sampling.eos_count : 1;
        return clamp(o->choices.count * endings, 2, LK_MAX_BEAMS);
    }
    const bool own_count = options_given(o, &o->generate.n_best) || model->beams == 1;
    const size_t wanted = own_count ? o->generate.n_best : model->results;
    if (wanted == 1 || !options_guard_text(o))
        return model->beams;
    /* The spellings of one text take a beam each, and give one result. */
    return clamp(clamp(4 * wanted, 16, LK_MAX_BEAMS), model->beams, LK_MAX_BEAMS);
}

/* They would drop a choice, and leave its share to the others. */
static void lift_bans(lk_sample_params *sampling)
{
    sampling->no_repeat_ngram = 0;
    sampling->min_length = 0;
    sampling->min_new_tokens = 0;
    sampling->banned.count = 0;
}

static void set_up_beams(settings *s, const options *o, const lk_model_info *model)
{
    lk_generate_params *params = &s->params;
    s->sampling.temperature = 0;
    if (!options_given(o, &o->generate.n_best))
        params->n_best = clamp(model->results, 1, params->beams);
    if (!options_given(o, &o->generate.length_penalty))
        params->length_penalty = options_classify(o) ? 0 : model->length_penalty;
    if (!options_given(o, &o->generate.early_stopping))
        params->early_stopping = model->early_stopping;
    s->shown = params->n_best;
    s->weighs = o->choices.count > 0;
    if (s->weighs || o->stops.count) /* the printer sums over them all, or skips repeated texts */
        params->n_best = params->beams;
}

static void set_up_samples(settings *s, const options *o, const lk_model_info *model)
{
    if (s->sampling.temperature > 0 && !options_given(o, &o->generate.samples))
        s->params.samples = model->results;
    s->shown = s->params.samples;
    if (options_tuning_name(o) && !options_given(o, &o->generate.beams))
        complain("going on without --%s, which needs --beams", options_tuning_name(o));
}

outcome settings_resolve(settings *s, const options *o, const runtime *r)
{
    const lk_model_info *model = lk_model_get_info(r->model);
    *s = (settings){.sampling = LK_SAMPLE_PARAMS_INIT,
                    .params = o->generate,
                    .continues = !runtime_has_encoder(r) && !o->chat};
    TRY(check(lk_model_get_sampling(r->model, &s->sampling)));
    options_override(o, &s->sampling);
    s->params.sampling = &s->sampling;
    s->params.flags = o->jsonl ? LK_GENERATE_LOGPROBS : 0;
    if (model->max_tokens && !options_given(o, &o->generate.max_tokens))
        s->params.max_tokens = model->max_tokens;

    if (options_classify(o))
        lift_bans(&s->sampling);
    if (options_leave_width(o))
        s->params.beams = clamp(default_width(s, o, model), o->generate.n_best, LK_MAX_BEAMS);
    (s->params.beams > 1 ? set_up_beams : set_up_samples)(s, o, model);
    return check(lk_sample_params_check(&s->sampling));
}
