/* The guards that a request's parameters ask for. What is dear to make comes from the cache, so
 * whatever a `make` function here reads must be in its key. They may be made on any thread, while
 * the engine's thread uses the cache's guards, so only lk_config_check_budget() may call one that
 * another request could hold. */
#include "base/span.h"
#include "completion/composition.h"

static lk_status take(lk_text_config *c, const lk_lru_kind *kind, lk_lru_key *key)
{
    return lk_lru_take(c->cache, kind, key, c, &c->cached);
}

/* ---- The vocabulary ---- */

static bool drops_space(const lk_text_config *c)
{
    return !(c->stream.flags & LK_STREAM_CONTINUES) && lk_tokenizer_drops_space(c->tokenizer);
}

static void mark(char *bits, size_t vocab, const int32_t *ids, size_t count, bool usable)
{
    for (size_t i = 0; i < count; i++) {
        const size_t id = (size_t)ids[i];
        if (id < vocab)
            bits[id / 8] = (char)((bits[id / 8] & ~(1 << id % 8)) | usable << id % 8);
    }
}

/* The vocabulary has only the tokens that can be part of a text, or a guard would count on the
 * others to finish within the budget. Sets their bits, which start as zeros. */
static void find_usable(const lk_text_config *c, char *bits)
{
    const lk_completer_params *p = &c->given;
    const size_t vocab = c->model->vocab;
    if (!p->allowed_count)
        memset(bits, 0xff, lk_div_up(vocab, 8));
    mark(bits, vocab, p->allowed_ids, p->allowed_count, true);
    mark(bits, vocab, p->banned_ids, p->banned_count, false);
    mark(bits, vocab, c->sampling.eos_ids, c->sampling.eos_count, false);
    const lk_sequences *words = &c->sampling.banned;
    for (size_t i = 0, at = 0; i < words->count; at += words->lengths[i++])
        mark(bits, vocab, words->ids + at, words->lengths[i] == 1, false);
    words = &c->sampling.biased;
    for (size_t i = 0, at = 0; i < words->count; at += words->lengths[i++])
        mark(bits, vocab, words->ids + at,
             words->lengths[i] == 1 && c->sampling.biases[i] == -INFINITY, false);
}

/* The key is those bits, the named ids, and then a byte of flags. */
static lk_status make_vocabulary(const void *config, lk_span key, void **vocabulary)
{
    const lk_text_config *c = config;
    const size_t vocab = c->model->vocab;
    lk_text *pieces = lk_alloc(vocab, sizeof *pieces);
    if (!pieces)
        return LK_ERR_MEMORY;
    for (int32_t id = 0; (size_t)id < vocab; id++)
        if (key.data[id / 8] >> id % 8 & 1 && (!lk_tokenizer_is_special(c->tokenizer, id) ||
                                               lk_has_id(c->named_ids, c->named_count, id)))
            pieces[id].data = lk_tokenizer_piece(c->tokenizer, id, &pieces[id].size);
    lk_vocabulary *made;
    const lk_status status =
        lk_vocabulary_create(pieces, vocab, (uint8_t)key.data[key.size - 1], &made);
    free(pieces);
    *vocabulary = made;
    return status;
}

static void destroy_vocabulary(void *vocabulary)
{
    lk_vocabulary_destroy(vocabulary);
}

static lk_status take_vocabulary(lk_text_config *c)
{
    static const lk_lru_kind kind = {make_vocabulary, destroy_vocabulary};
    const size_t bits = lk_div_up(c->model->vocab, 8), ids = c->named_count * sizeof(int32_t);
    const size_t size = bits + ids + 1;
    lk_lru_key key = {{lk_alloc(size, 1), size, size}, LK_OK};
    if (!key.bytes.data)
        return LK_ERR_MEMORY;
    find_usable(c, key.bytes.data);
    memcpy(key.bytes.data + bits, c->named_ids, ids);
    key.bytes.data[size - 1] = drops_space(c) ? LK_VOCABULARY_DROPS_SPACE : 0;
    LK_TRY(take(c, &kind, &key));
    c->vocabulary = c->cached->value;
    return LK_OK;
}

/* ---- Guards ---- */

static lk_status add_list(lk_text_config *c, lk_mask_mode mode, const int32_t *ids, size_t count)
{
    return count ? lk_guard_from_ids(mode, ids, count, &c->lists[c->list_count++]) : LK_OK;
}

static bool passes_lists(const lk_completer_params *p, int32_t id)
{
    return !lk_has_id(p->banned_ids, p->banned_count, id) &&
           (!p->allowed_count || lk_has_id(p->allowed_ids, p->allowed_count, id));
}

/* The budget, and the first EOS id that the lists allow, if there is one. */
static lk_guard_params limits_of(const lk_text_config *c)
{
    const lk_completer_params *p = &c->given;
    lk_guard_params limits = LK_GUARD_PARAMS_INIT;
    limits.vocab = c->model->vocab;
    limits.max_tokens = c->params.max_tokens;
    for (size_t i = 0; i < c->sampling.eos_count && !limits.eos_count; i++) {
        const int32_t id = c->sampling.eos_ids[i];
        limits.eos_ids = &c->sampling.eos_ids[i];
        limits.eos_count = (size_t)id < limits.vocab && passes_lists(p, id);
    }
    return limits;
}

static void add_choices(lk_lru_key *key, const lk_completer_params *p)
{
    for (size_t i = 0; i < p->choice_count; i++)
        lk_key_add(key, p->choices[i].data, p->choices[i].size);
}

static void add_string(lk_lru_key *key, const char *string)
{
    lk_key_add(key, string, string ? strlen(string) : 0);
}

static void add_calls(lk_lru_key *key, const lk_completer_params *p)
{
    const lk_tool_guard_params calls = lk_plan_calls(p);
    const size_t facts[] = {calls.tool_count, calls.flags, calls.answer.size};
    lk_key_add(key, facts, sizeof facts);
    add_string(key, calls.arguments_key);
    add_string(key, calls.open_tag);
    add_string(key, calls.close_tag);
    for (const lk_tool *tool = calls.tools; tool < calls.tools + calls.tool_count; tool++) {
        add_string(key, tool->name);
        lk_key_add(key, tool->parameters.data, tool->parameters.size);
    }
}

/* The trigger of calls follows from their guard, which is the base of the composed one. */
static void add_composition(lk_lru_key *key, const lk_completer_params *p)
{
    const size_t facts[] = {p->think_tokens, p->banned_text_count, lk_thinks(p),
                            lk_starts_thinking(p)};
    lk_key_add(key, facts, sizeof facts);
    add_string(key, p->reply && lk_thinks(p) ? p->reply->think_start : NULL);
    lk_key_add(key, p->think_end.data, p->think_end.size);
    lk_key_add(key, p->guard_after.data, p->guard_after.size);
    for (size_t i = 0; i < p->banned_text_count; i++)
        lk_key_add(key, p->banned_texts[i].data, p->banned_texts[i].size);
    for (size_t i = 0; i < p->stop_count; i++)
        add_string(key, p->stops[i]);
}

/* Gives each part the lists. */
static lk_status make_parts(lk_text_config *c, size_t parts)
{
    if (!(c->guards = lk_alloc(parts, sizeof *c->guards)))
        return LK_ERR_MEMORY;
    for (; c->parts < parts; c->parts++)
        memcpy(c->guards[c->parts], c->lists, sizeof c->lists);
    return LK_OK;
}

lk_status lk_compile_guard(const lk_completer_params *p, const lk_text_guard_params *limits,
                           const lk_vocabulary *vocabulary, lk_guard **guard)
{
    if (lk_calls_tools(p)) {
        const lk_tool_guard_params calls = lk_plan_calls(p);
        return lk_guard_from_tools(vocabulary, &calls, limits, guard);
    }
    if (p->schema.data)
        return lk_guard_from_schema(vocabulary, p->schema, limits, guard);
    if (p->grammar.data)
        return lk_guard_from_grammar(vocabulary, p->grammar, limits, guard);
    if (p->regex.data)
        return lk_guard_from_regex(vocabulary, p->regex, limits, guard);
    return lk_guard_from_choices(vocabulary, p->choices, p->choice_count, limits, guard);
}

static lk_status make_text_guard(const void *config, lk_span key, void **guard)
{
    const lk_text_config *c = config;
    lk_guard *made;
    (void)key;
    const lk_status status = lk_compile_guard(&c->given, &c->text_guard, c->vocabulary, &made);
    *guard = made;
    return status;
}

static void destroy_guard(void *guard)
{
    lk_guard_destroy(guard);
}

static lk_status take_text_guard(lk_text_config *c)
{
    static const lk_lru_kind kind = {make_text_guard, destroy_guard};
    const lk_completer_params *p = &c->given;
    lk_lru_key key = {0};
    lk_key_add(&key, &c->text_guard, sizeof c->text_guard);
    lk_key_add(&key, p->schema.data, p->schema.size);
    lk_key_add(&key, p->grammar.data, p->grammar.size);
    lk_key_add(&key, p->regex.data, p->regex.size);
    add_choices(&key, p);
    if (lk_calls_tools(p))
        add_calls(&key, p);
    if (lk_composes(p)) /* composing calls the guard, so each composition has its own */
        add_composition(&key, p);
    return take(c, &kind, &key);
}

/* A marker that is a token is not in the vocabulary, which knows what else is banned. */
static lk_status check_marker(const lk_text_config *c, lk_marker marker)
{
    const int32_t id = (int32_t)marker.id;
    if (id < 0 ||
        (passes_lists(&c->given, id) && !lk_has_id(c->sampling.eos_ids, c->sampling.eos_count, id)))
        return LK_OK;
    return lk_fail(LK_ERR_ARGUMENT, "%.100s cannot be a marker: it ends the text, or is banned",
                   lk_tokenizer_piece(c->tokenizer, id, NULL));
}

static lk_status make_composed(const void *config, lk_span key, void **guard)
{
    const lk_text_config *c = config;
    lk_compose_params params;
    lk_guard *made = NULL;
    (void)key;
    lk_status status = lk_plan_composition(&c->given, c->tokenizer, &params);
    params.guard = lk_guards_text(&c->given) ? c->cached->value : NULL;
    if (status == LK_OK)
        status = check_marker(c, params.think_end);
    if (status == LK_OK)
        status = check_marker(c, params.trigger);
    if (status == LK_OK)
        status = lk_guard_compose(c->vocabulary, &params, &made);
    free((void *)params.stops);
    *guard = made;
    return status;
}

static lk_status take_composed(lk_text_config *c)
{
    static const lk_lru_kind kind = {make_composed, destroy_guard};
    lk_lru_key key = {0};
    add_composition(&key, &c->given);
    return take(c, &kind, &key);
}

static lk_status add_text_guard(lk_text_config *c)
{
    if (lk_guards_text(&c->given))
        LK_TRY(take_text_guard(c));
    if (lk_composes(&c->given))
        LK_TRY(take_composed(c));
    LK_TRY(make_parts(c, 1));
    c->guards[0][c->list_count] = c->cached->value;
    return LK_OK;
}

lk_status lk_config_check_budget(const lk_text_config *c)
{
    if (!lk_reads_text(&c->given) || lk_classifies(&c->given))
        return LK_OK;
    lk_guard_params limits = limits_of(c);
    lk_guard_state *state;
    limits.guards = &c->guards[0][c->list_count];
    limits.guard_count = 1;
    LK_TRY(lk_guard_start(&limits, &state));
    lk_guard_release(state);
    return LK_OK;
}

/* ---- Labels ---- */

static lk_spelling spelling_of(const lk_text_config *c)
{
    return (lk_spelling){c->tokenizer, c->vocabulary, limits_of(c),
                         lk_tokenizer_drops_space(c->tokenizer) && !drops_space(c)};
}

static lk_status make_labels(const void *config, lk_span key, void **labels)
{
    const lk_text_config *c = config;
    const lk_spelling spelling = spelling_of(c);
    lk_labels *made;
    (void)key;
    const lk_status status =
        lk_labels_create(c->given.choices, c->given.choice_count, &spelling, &made);
    *labels = made;
    return status;
}

static void destroy_labels(void *labels)
{
    lk_labels_destroy(labels);
}

static lk_status add_labels(lk_text_config *c)
{
    static const lk_lru_kind kind = {make_labels, destroy_labels};
    const lk_spelling spelling = spelling_of(c);
    const size_t facts[] = {spelling.limits.max_tokens, spelling.limits.eos_count,
                            spelling.adds_space};
    lk_lru_key key = {0};
    lk_key_add(&key, facts, sizeof facts);
    add_choices(&key, &c->given);
    LK_TRY(take(c, &kind, &key));

    const lk_labels *labels = c->cached->value;
    const size_t width = c->params.beams;
    LK_TRY(make_parts(c, lk_div_up(lk_labels_count(labels), width)));
    for (size_t i = 0; i < c->parts; i++)
        LK_TRY(lk_labels_guard(labels, i * width, width, &c->guards[i][c->list_count]));
    return LK_OK;
}

lk_status lk_config_make_guards(lk_text_config *c)
{
    const lk_completer_params *p = &c->given;
    LK_TRY(add_list(c, LK_MASK_ALLOW, p->allowed_ids, p->allowed_count));
    LK_TRY(add_list(c, LK_MASK_BAN, p->banned_ids, p->banned_count));
    if (!lk_reads_text(p))
        return make_parts(c, 1);

    /* Choices compare fairly only if each pays for an EOS, also one that fills the budget. */
    c->params.flags |= c->info.weighs && limits_of(c).eos_count ? LK_GENERATE_RESERVE_EOS : 0;
    LK_TRY(take_vocabulary(c));
    return lk_classifies(p) ? add_labels(c) : add_text_guard(c);
}

void lk_config_release_guards(lk_text_config *c)
{
    for (size_t i = 0; lk_classifies(&c->given) && i < c->parts; i++)
        lk_guard_destroy(c->guards[i][c->list_count]);
    for (size_t i = 0; i < c->list_count; i++)
        lk_guard_destroy(c->lists[i]);
    free(c->guards);
    lk_lru_release(c->cache, c->cached);
}
