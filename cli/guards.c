#include "guards.h"

#include "ending.h"
#include "file.h"
#include "labels.h"

#include <string.h>

static lk_text text_of(const char *string)
{
    return (lk_text){string, strlen(string)};
}

static lk_status compile_choices(const options *o, const lk_vocabulary *vocabulary,
                                 lk_guard **guard)
{
    lk_text *texts = calloc(o->choices.count, sizeof *texts);
    if (!texts)
        return out_of_memory();
    for (size_t i = 0; i < o->choices.count; i++)
        texts[i] = text_of(o->choices.items[i]);
    const lk_status status =
        lk_guard_from_choices(vocabulary, texts, o->choices.count, &o->text_guard, guard);
    free(texts);
    return status;
}

static lk_status compile(const guards *g, const options *o, const lk_vocabulary *vocabulary,
                         lk_guard **guard)
{
    if (g->schema)
        return lk_guard_from_schema(vocabulary,
                                    text_of(g->schema + byte_order_mark_size(g->schema)),
                                    &o->text_guard, guard);
    if (o->regex)
        return lk_guard_from_regex(vocabulary, text_of(o->regex), &o->text_guard, guard);
    return compile_choices(o, vocabulary, guard);
}

/* Reports the library's last error as one of the text guard. */
static outcome blame(const options *o, outcome result)
{
    const char *flag = o->regex ? "--regex" : "--choice";
    complain("%s: %s", o->schema_file ? file_name(o->schema_file) : flag, lk_last_error());
    return result;
}

outcome guards_read(guards *g, const options *o)
{
    if (o->schema_file)
        TRY(file_read(o->schema_file, &g->schema));
    if (!o->schema_file && !o->regex)
        return SUCCESS;

    /* A GGUF's tokenizer comes with its weights, so the trial has a token for each byte. */
    char bytes[256];
    lk_text pieces[COUNT(bytes)];
    for (size_t i = 0; i < COUNT(bytes); i++) {
        bytes[i] = (char)i;
        pieces[i] = (lk_text){&bytes[i], 1};
    }
    lk_vocabulary *vocabulary;
    lk_guard *guard = NULL;
    TRY(check(lk_vocabulary_create(pieces, COUNT(pieces), 0, &vocabulary)));
    const lk_status status = compile(g, o, vocabulary, &guard);
    lk_guard_destroy(guard);
    lk_vocabulary_destroy(vocabulary);
    if (status == LK_OK)
        return SUCCESS;
    return blame(o, o->regex && status != LK_ERR_MEMORY ? WRONG_USAGE : FAILURE);
}

static void withhold(lk_text *pieces, size_t vocab, const int32_t *ids, size_t count)
{
    for (size_t i = 0; i < count; i++)
        if ((size_t)ids[i] < vocab)
            pieces[ids[i]].size = 0;
}

static bool drops_space(const runtime *r, const settings *s)
{
    return !s->continues && lk_tokenizer_drops_space(r->tokenizer);
}

/* It has only the tokens that can be part of a text, or a guard would count on the others to finish
 * within the budget. */
static outcome make_vocabulary(guards *g, const options *o, const runtime *r, const settings *s)
{
    const size_t vocab = lk_model_get_info(r->model)->vocab;
    lk_text *pieces = calloc(vocab, sizeof *pieces);
    if (!pieces)
        return fail("out of memory");
    for (size_t i = 0; i < (o->allowed.count ? o->allowed.count : vocab); i++) {
        const int32_t id = o->allowed.count ? o->allowed.ids[i] : (int32_t)i;
        if ((size_t)id < vocab && !lk_tokenizer_is_special(r->tokenizer, id))
            pieces[id].data = lk_tokenizer_piece(r->tokenizer, id, &pieces[id].size);
    }
    withhold(pieces, vocab, o->banned.ids, o->banned.count);
    withhold(pieces, vocab, s->sampling.eos_ids, s->sampling.eos_count);
    const lk_sequences *words = &s->sampling.banned;
    for (size_t i = 0, at = 0; i < words->count; at += words->lengths[i++])
        withhold(pieces, vocab, words->ids + at, words->lengths[i] == 1);

    const lk_status status = lk_vocabulary_create(
        pieces, vocab, drops_space(r, s) ? LK_VOCABULARY_DROPS_SPACE : 0, &g->vocabulary);
    free(pieces);
    return check(status);
}

static outcome add_list(guards *g, lk_mask_mode mode, const id_list *list)
{
    if (!list->count)
        return SUCCESS;
    return check(lk_guard_from_ids(mode, list->ids, list->count, &g->items[g->count++]));
}

static bool holds(const id_list *list, int32_t id)
{
    for (size_t i = 0; i < list->count; i++)
        if (list->ids[i] == id)
            return true;
    return false;
}

/* Gives `limits` the first EOS id that the lists allow, if there is one. */
static void find_eos(const options *o, const lk_sample_params *sampling, lk_guard_params *limits)
{
    for (size_t i = 0; i < sampling->eos_count && !limits->eos_count; i++) {
        const int32_t id = sampling->eos_ids[i];
        limits->eos_ids = &sampling->eos_ids[i];
        limits->eos_count = (size_t)id < limits->vocab && !holds(&o->banned, id) &&
                            (!o->allowed.count || holds(&o->allowed, id));
    }
}

/* A trial start says once what each prompt would. */
static outcome build_text_guard(const guards *g, const options *o, const lk_guard_params *limits,
                                lk_guard **guard)
{
    lk_guard_state *state = NULL;
    lk_status status = compile(g, o, g->vocabulary, guard);
    if (status == LK_OK)
        status = lk_guard_start(limits, &state);
    lk_guard_release(state);
    return status == LK_OK ? SUCCESS : blame(o, FAILURE);
}

outcome guards_build(guards *g, const options *o, const runtime *r, const settings *s)
{
    TRY(add_list(g, LK_MASK_ALLOW, &o->allowed));
    TRY(add_list(g, LK_MASK_BAN, &o->banned));
    if (!options_guard_text(o))
        return SUCCESS;

    TRY(make_vocabulary(g, o, r, s));
    lk_guard **guard = &g->items[g->count++];
    lk_guard_params limits = LK_GUARD_PARAMS_INIT;
    limits.guards = guard;
    limits.guard_count = 1;
    limits.vocab = lk_model_get_info(r->model)->vocab;
    limits.max_tokens = s->params.max_tokens;
    find_eos(o, &s->sampling, &limits);
    TRY(options_classify(o) ? labels_guard(&o->choices, r->tokenizer, g->vocabulary, &limits, guard)
                            : build_text_guard(g, o, &limits, guard));
    g->reserves_eos = s->weighs && limits.eos_count;
    return g->reserves_eos ? ending_reserve(guard, limits.vocab, r->tokenizer, drops_space(r, s))
                           : SUCCESS;
}

void guards_free(guards *g)
{
    for (size_t i = 0; i < g->count; i++)
        lk_guard_destroy(g->items[i]);
    lk_vocabulary_destroy(g->vocabulary);
    free(g->schema);
}
