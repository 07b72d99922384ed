#include "guessers.h"

#define ONE_IN(n) (random_below(random, n) == 0)

enum { NO_TOKEN = -1, ROOT = -1 };

/* ---- Callbacks ---- */

static int32_t right_token(const guess_context *c, size_t position)
{
    return position < c->want->count ? c->want->tokens[position] : NO_TOKEN;
}

static bool is_eos(const lk_sample_params *sampling, int32_t token)
{
    for (size_t i = 0; i < sampling->eos_count; i++)
        if (sampling->eos_ids[i] == token)
            return true;
    return false;
}

/* The lowest ids are single letters, which the guards often allow. After POISON, callbacks give
 * NaN, which must not reach the result. The engine drops an EOS. */
static int32_t wrong_token(const guess_context *c, size_t position)
{
    uint64_t *random = c->random;
    for (;;) {
        const int32_t token =
            !c->subject->model && ONE_IN(8)
                ? POISON
                : (int32_t)random_below(random, ONE_IN(2) ? 5 : c->subject->vocab);
        if (token != right_token(c, position) && !is_eos(c->sampling, token))
            return token;
    }
}

static int32_t bad_number(uint64_t *random)
{
    static const int32_t numbers[] = {-2, INT32_MIN, INT32_MAX, 1 << 20};
    return numbers[random_below(random, COUNT(numbers))];
}

/* Makes node `i` a child of any earlier one, or of none that exists. `positions` has the place in
 * the result that each node guesses at. */
static void add_stray(const guess_context *c, size_t count, size_t i, int32_t *tokens,
                      int32_t *parents, size_t *positions)
{
    uint64_t *random = c->random;
    parents[i] = (int32_t)random_below(random, i + 1) - 1;
    positions[i] = parents[i] == ROOT ? count : positions[parents[i]] + 1;
    tokens[i] = ONE_IN(10)  ? bad_number(random)
                : ONE_IN(8) ? c->sampling->eos_ids[0]
                            : wrong_token(c, positions[i]);
    if (ONE_IN(10))
        parents[i] = ONE_IN(2) ? bad_number(random) : (int32_t)(i + random_below(random, 3));
}

size_t guess(guesser kind, const guess_context *c, size_t count, int32_t *tokens, int32_t *parents,
             size_t most)
{
    uint64_t *random = c->random;
    const size_t size = kind == GUESS_RIGHT || ONE_IN(4) ? most : random_below(random, most + 1);
    size_t positions[LK_MAX_DRAFTS];
    int32_t tip = ROOT; /* of the right path */
    assert_in_range(most, 0, LK_MAX_DRAFTS);
    for (size_t i = 0; i < size; i++) {
        assert_int_equal(parents[i], (int32_t)i - 1);
        positions[i] = count + i;
        if (kind == GUESS_RIGHT) {
            tokens[i] = right_token(c, positions[i]);
        } else if (kind == GUESS_WRONG || (kind == GUESS_BRANCH && !i)) {
            tokens[i] = wrong_token(c, positions[i]);
        } else if (kind == GUESS_RANDOM) {
            add_stray(c, count, i, tokens, parents, positions);
            tokens[i] = ONE_IN(2) ? right_token(c, positions[i]) : tokens[i];
        } else if (ONE_IN(2)) {
            add_stray(c, count, i, tokens, parents, positions);
        } else {
            parents[i] = tip;
            positions[i] = tip == ROOT ? count : positions[tip] + 1;
            tokens[i] = right_token(c, positions[i]);
            tip = (int32_t)i;
        }
    }
    return size;
}

/* ---- The engine's own ---- */

/* The longest token that starts the text; now and again, one that does not exist. */
static size_t spell(void *user, const char *text, size_t size, int32_t *first)
{
    drafting *d = user;
    size_t longest = 0;
    for (size_t id = 1; id < d->subject->vocab; id++) {
        const lk_text piece = d->subject->pieces[id];
        if (piece.size > longest && piece.size <= size &&
            memcmp(piece.data, text, piece.size) == 0) {
            longest = piece.size;
            *first = (int32_t)id;
        }
    }
    if (++d->spellings % 7 == 0)
        *first = d->spellings % 2 ? -5 : INT32_MAX;
    return !longest ? 0 : longest < size ? 2 : 1;
}

/* An unrelated model: its logits depend on the last token alone. */
typedef struct bigrams {
    size_t vocab;
    float logits[];
} bigrams;

static lk_status ignore_prompts(void *user, const lk_prefix *prefixes, size_t count, size_t copies,
                                size_t max_steps)
{
    (void)user, (void)prefixes, (void)max_steps;
    assert_in_range(count * copies, 1, MAX_ROWS);
    return LK_OK;
}

static lk_status step_bigrams(void *user, const uint32_t *rows, const int32_t *tokens, size_t count,
                              const float **logits)
{
    bigrams *m = user;
    (void)rows;
    for (size_t i = 0; i < count; i++) {
        uint64_t random = (uint64_t)tokens[i];
        assert_in_range(tokens[i], 0, m->vocab - 1);
        for (size_t id = 0; id < m->vocab; id++)
            m->logits[i * m->vocab + id] = 9 * (float)random_uniform(&random);
    }
    *logits = m->logits;
    return LK_OK;
}

/* It has a few tokens less than the subject, as many, or more. */
static rig open_bigrams(const subject *s, uint64_t *random)
{
    const size_t vocab = s->vocab - 3 + 3 * random_below(random, 4);
    bigrams *m = must_alloc(1, sizeof *m + MAX_ROWS * vocab * sizeof(float));
    lk_decoder_callbacks c = LK_DECODER_CALLBACKS_INIT;
    c.user = m;
    c.vocab = m->vocab = vocab;
    c.context = s->context / 2;
    c.start_token = s->encodes ? 1 : -1;
    c.prefill = ignore_prompts;
    c.step = step_bigrams;
    c.destroy = free;
    rig r = {0};
    expect_ok(lk_decoder_create(s->device, &c, &r.decoder));
    expect_ok(lk_engine_create(r.decoder, NULL, &r.engine));
    return r;
}

static rig open_draft_model(drafting *d, uint64_t *random)
{
    subject other = *d->subject;
    if (d->kind == DRAFT_UNRELATED_MODEL)
        return open_bigrams(&other, random);
    if (d->kind == DRAFT_OTHER_PRECISION) {
        other.precision =
            other.precision == LK_PRECISION_F32 ? LK_PRECISION_FAST : LK_PRECISION_F32;
        other.model = d->model = subject_model(&other, other.device);
    }
    return rig_open(&other, (rig_limits){.cache = ONE_IN(3) ? 128 : 0});
}

/* A cost of 0 is measured, as is a draft model's. The drafts then depend on the clock. */
void drafting_open(const subject *s, draft_model_kind kind, uint64_t *random, drafting *d)
{
    static const double costs[] = {0, 0.001, 0.001, 0.02, 0.02, 0.1, 0.3, 1};
    *d = (drafting){s, LK_ENGINE_PARAMS_INIT, .kind = kind};
    d->params.draft_cost = costs[random_below(random, COUNT(costs))];
    d->params.spell = ONE_IN(4) ? NULL : spell;
    d->params.spell_user = d;
    if (d->kind == DRAFT_OTHER_PRECISION && !s->model)
        d->kind = DRAFT_NO_MODEL;
    if (d->kind != DRAFT_NO_MODEL)
        d->rig = open_draft_model(d, random);
    d->params.draft_model = d->rig.decoder;
}

void drafting_close(drafting *d)
{
    rig_close(&d->rig);
    lk_model_destroy(d->model);
}
