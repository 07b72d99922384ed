/* lk_verify(), against one plain call for each token. */
#include "drafted.h"

#include <string.h>

static size_t accepted;

static void verify_case(uint64_t *random)
{
    const engine *e = &engines[current_case() % engine_count];
    const lk_logits distinct =
        sized_logits(random, random_type(random), 1 + random_below(random, 3),
                     1 + random_below(random, one_in(random, 8) ? 3000 : 60));
    const size_t sequences = 1 + random_below(random, 5);
    drafted d = random_pass(random, &distinct, sequences, sequences + random_below(random, 20));
    const bool shared = one_in(random, 5);
    for (size_t s = 1; shared && s < sequences; s++)
        d.params[s] = d.params[0];
    draft_and_decode(random, e->sampler, &d);
    const lk_status status = lk_verify(e->sampler, &d.logits, &d.drafts, d.params,
                                       shared ? 1 : sequences, &d.got, d.counts);
    CHECK(status == d.want_status, "%s: status %d, want %d", e->name, (int)status,
          (int)d.want_status);
    accepted += check_verified(e->name, &d);
}

static void verified_drafts_have_the_bits_of_plain_calls(void **state)
{
    (void)state;
    const size_t cases = effort(400, 20000);
    run_cases(__func__, cases, verify_case);
    assert_true(!runs_every_case() || accepted > cases);
}

enum { ROWS = 4, VOCAB = 8 };

/* One sequence with three drafts, on logits that are all equal. */
typedef struct small_pass {
    float values[ROWS][VOCAB];
    uint32_t starts[2], count;
    int32_t inputs[ROWS], tokens[ROWS];
} small_pass;

static lk_status verify_small(small_pass *pass, const lk_sample_params *params)
{
    lk_logits logits = single_row(pass->values[0], VOCAB);
    logits.rows = ROWS;
    const lk_drafts drafts = {sizeof drafts, 1, .starts = pass->starts, .inputs = pass->inputs};
    const lk_sample_output output = {sizeof output, .tokens = pass->tokens};
    return lk_verify(engines[0].sampler, &logits, &drafts, params, 1, &output, &pass->count);
}

static void a_slot_goes_on_with_its_verified_tokens(void **state)
{
    (void)state;
    small_pass pass = {.starts = {0, ROWS}};
    lk_sample_params p = LK_SAMPLE_PARAMS_INIT;
    p.seed = 5;
    p.frequency_penalty = 1;
    p.draw = LK_DRAW_MT19937;
    lk_slot *plain, *drafting;
    CHECK_OK(lk_slot_open(&p, &plain));
    CHECK_OK(lk_slot_open(&p, &drafting));
    const lk_logits row = single_row(pass.values[0], VOCAB);
    int32_t text[40];
    for (size_t i = 0; i < COUNT(text); i++)
        CHECK_OK(
            lk_sample_slots(engines[0].sampler, &row, &plain,
                            &(lk_sample_output){sizeof(lk_sample_output), .tokens = text + i}));

    for (size_t done = 0, step = 0; done + ROWS <= COUNT(text); done += pass.count, step++) {
        const size_t right = step % ROWS;
        for (size_t i = 1; i < ROWS; i++)
            pass.inputs[i] = text[done + i - 1] + (i > right);
        CHECK_OK(verify_small(&pass, lk_slot_params(drafting)));
        assert_int_equal(pass.count, right + 1);
        assert_memory_equal(pass.tokens, text + done, pass.count * sizeof *text);
        CHECK_OK(lk_slot_append(drafting, pass.tokens, pass.count));
    }
    lk_slot_close(plain);
    lk_slot_close(drafting);
}

static void check_refusal(small_pass pass, const lk_sample_params *params, const char *words)
{
    CHECK(verify_small(&pass, params) == LK_ERR_ARGUMENT && strstr(lk_last_error(), words) &&
              !pass.count,
          "got \"%s\"; want a refusal with \"%s\"", lk_last_error(), words);
}

static void bad_drafts_are_refused_by_name(void **state)
{
    (void)state;
    const small_pass good = {.starts = {0, ROWS}};
    lk_sample_params p = LK_SAMPLE_PARAMS_INIT;
    check_refusal((small_pass){.starts = {1, 2}}, &p, "starts[0] is 1");
    check_refusal((small_pass){.starts = {0, ROWS + 1}}, &p, "starts[1] is 5; expected 0 to 4");
    check_refusal(good, NULL, "params");
    p.draw = LK_DRAW_UNIFORM;
    check_refusal(good, &p, "uniforms");
    p.draw = LK_DRAW_PHILOX;
    p.subsequence = 3;
    check_refusal(good, &p, "offsets");
    p.top_p = 2;
    check_refusal(good, &p, "top_p");
}

int run_verify_tests(void)
{
    const struct CMUnitTest verify[] = {
        TEST(verified_drafts_have_the_bits_of_plain_calls),
        TEST(a_slot_goes_on_with_its_verified_tokens),
        TEST(bad_drafts_are_refused_by_name),
    };
    return cmocka_run_group_tests(verify, NULL, NULL);
}
