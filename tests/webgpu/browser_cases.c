/* Prints random rows as the shaders take them, with what the CPU makes of them, for browser.js.
 * Each is a line of JSON that starts with a brace. */
#include "backend/webgpu/sampling/task.h"
#include "quant/blocks.h"
#include "sampling/inputs.h"
#include "sampling/outputs.h"

#include <stdio.h>

static lk_sampler *sampler;

static void print_words(const char *name, const void *data, size_t size)
{
    printf("\"%s\":[", name);
    for (size_t at = 0; data && at < size; at += sizeof(uint32_t)) {
        uint32_t word = 0;
        memcpy(&word, (const char *)data + at, size - at < sizeof word ? size - at : sizeof word);
        printf("%s%u", at ? "," : "", word);
    }
    printf("],");
}

static void print_case(uint64_t *random)
{
    lk_logits l;
    do
        l = current_case() % 8 ? random_logits(random, 1)
                               : sized_logits(random, LK_TYPE_F32, 1, 151936);
    while (l.ids);
    const lk_sample_params *params = random_params(random, &l);
    const lk_sample_output drawn = full_output(1, 0, 0);
    const lk_topk_output best = topk_output(1, (size_t)PICK(random, 1, 16, 16, 300));
    (void)lk_sample_batch(sampler, &l, params, 1, &drawn);
    CHECK_OK(lk_topk(sampler, &l, &best));

    lk_task task;
    memset(&task, 0, sizeof task);
    int32_t *words = scratch(lk_task_words(params), sizeof *words);
    lk_task_describe(&task, params, words, 0);
    task.mask_mode = l.masks ? lk_row_mask_mode(&l, 0) : LK_MASK_NONE;
    task.top_count = (uint32_t)best.k;
    lk_rows_job job = {
        .inputs = 1, .vocab = (uint32_t)l.vocab, .wants_raw = 1, .top = task.top_count};
    job.result_words = lk_result_words(&job);
    printf("{");
    print_words("job", &job, sizeof job);
    print_words("tasks", &task, sizeof task);
    print_words("pool", words, lk_task_words(params) * sizeof *words);
    print_words("logits", l.data, l.vocab * lk_float_size(l.type));
    print_words("bias", l.bias, l.vocab * sizeof *l.bias);
    print_words("masks", l.masks, LK_MASK_WORDS(l.vocab) * sizeof *l.masks);
    print_words("token", drawn.tokens, sizeof *drawn.tokens);
    print_words("ids", best.ids, best.k * sizeof *best.ids);
    print_words("values", best.values, best.k * sizeof *best.values);
    print_words("raw", best.best_raw, sizeof *best.best_raw);
    printf("\"vocab\":%zu,\"result_words\":%u,\"type\":%d}\n", l.vocab, job.result_words,
           (int)l.type);
}

static void print_cases(void **state)
{
    (void)state;
    CHECK_OK(lk_sampler_create(NULL, LK_MAX_VOCAB, &sampler));
    run_cases(__func__, effort(24, 300), print_case);
    lk_sampler_destroy(sampler);
}

int main(void)
{
    const struct CMUnitTest cases[] = {TEST(print_cases)};
    return cmocka_run_group_tests(cases, NULL, NULL);
}
