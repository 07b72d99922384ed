#include "settings.h"

static size_t clamp(size_t value, size_t low, size_t high)
{
    return value < low ? low : value > high ? high : value;
}

static void choose_width(settings *s, const options *o, const lk_model_info *model)
{
    if (options_given(o, &o->generate.beams))
        return;
    const size_t n_best = o->generate.n_best;
    if (n_best == 1 && (options_sampling_name(o) || options_given(o, &o->sampling.temperature)))
        return;

    /* A step offers at most one candidate for each choice and way to end it, so none is lost. */
    const size_t endings = s->sampling.eos_count ? s->sampling.eos_count : 1;
    const size_t for_choices = clamp(o->choices.count * endings, 2, LK_MAX_BEAMS);
    s->classifies = o->choices.count > 0;
    s->params.beams = clamp(s->classifies ? for_choices : model->beams, n_best, LK_MAX_BEAMS);
}

static void set_up_beams(settings *s, const options *o, const lk_model_info *model)
{
    lk_generate_params *params = &s->params;
    s->sampling.temperature = 0;
    if (!options_given(o, &o->generate.n_best))
        params->n_best = clamp(model->results, 1, params->beams);
    if (!options_given(o, &o->generate.length_penalty))
        params->length_penalty = s->classifies ? 0 : model->length_penalty;
    if (!options_given(o, &o->generate.early_stopping))
        params->early_stopping = model->early_stopping;
    s->shown = params->n_best;
    s->weighs = o->choices.count > 0;
    if (s->weighs)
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

    choose_width(s, o, model);
    (s->params.beams > 1 ? set_up_beams : set_up_samples)(s, o, model);
    return check(lk_sample_params_check(&s->sampling));
}
