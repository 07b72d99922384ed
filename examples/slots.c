/* Two requests with their own settings share each batch of logits, as in a server. */
#include <logitkit/logitkit.h>

#include <stdio.h>

enum { ROWS = 2, VOCAB = 4 };

int main(void)
{
    const uint16_t bf16[ROWS][VOCAB] = {{0x3f80, 0x4000, 0x4040, 0x4080},  /* 1, 2, 3, 4 */
                                        {0x4080, 0x4040, 0x4000, 0x3f80}}; /* 4, 3, 2, 1 */
    uint32_t allowed[LK_MASK_WORDS(VOCAB)];
    lk_mask_from_ids(allowed, VOCAB, (const int32_t[]){0, 1, 2}, 3);
    lk_logits logits = LK_LOGITS_INIT;
    logits.data = bf16;
    logits.type = LK_TYPE_BF16;
    logits.rows = ROWS;
    logits.vocab = VOCAB;
    logits.masks = allowed; /* shared, since mask_stride is 0 */

    lk_sample_params greedy = LK_SAMPLE_PARAMS_INIT, seeded = LK_SAMPLE_PARAMS_INIT;
    greedy.temperature = 0;
    greedy.repetition_penalty = 2;
    seeded.min_p = 0.1f;
    seeded.seed = 7;

    int32_t tokens[ROWS];
    float logprobs[ROWS];
    lk_sample_output output = LK_SAMPLE_OUTPUT_INIT;
    output.tokens = tokens;
    output.logprobs = logprobs;

    lk_sampler *sampler;
    lk_slot *slots[ROWS] = {NULL, NULL};
    int failed = lk_sampler_create(NULL, VOCAB, &sampler) || lk_slot_open(&greedy, &slots[0]) ||
                 lk_slot_open(&seeded, &slots[1]);
    for (int step = 0; step < 3 && !failed; step++) {
        failed = lk_sample_slots(sampler, &logits, slots, &output) != LK_OK;
        for (int row = 0; row < ROWS && !failed; row++)
            printf("request %d: token %d, log-probability %.3f\n", row, tokens[row], logprobs[row]);
    }
    if (failed)
        fprintf(stderr, "%s\n", lk_last_error());
    lk_slot_close(slots[0]);
    lk_slot_close(slots[1]);
    lk_sampler_destroy(sampler);
    return failed;
}
