/* The ops that sample a token from each row of logits, append it, or score a given token. */
#include "backend/cpu/runtime/backend.h"

lk_needs lk_cpu_sample_needs(const lk_op *op, size_t max_inputs)
{
    (void)max_inputs;
    return (lk_needs){.vocab = op->sample.vocab};
}

void lk_cpu_sample(const lk_op *general, const lk_job *job)
{
    const lk_sample_op *op = &general->sample;
    lk_step_result *results = lk_address(op->batch.step_results);
    const int32_t *words = lk_address(op->batch.words);
    for (size_t i; lk_worker_take(job->worker, job->inputs, &i);) {
        const lk_sequence *sequence = lk_input_sequence(&op->batch, i);
        if (!lk_sequence_samples(sequence))
            continue;
        const int masked = sequence->generated == sequence->frontier;
        const lk_logits logits = lk_input_logits(&op->batch, op->logits, op->vocab, i, masked);
        lk_sample_params params = lk_sequence_params(sequence, words);
        const lk_counts counts = lk_sequence_counts(sequence, words);
        const lk_sample_output output =
            lk_step_result_output(sequence, &results[sequence->step_result], op->logprobs);
        while (lk_row_sample_counted(job->sampling, &logits, 0, &params, counts, NULL, &output) !=
                   LK_OK &&
               masked && lk_yield_bans(&params))
            continue;
    }
}

void lk_cpu_advance(const lk_op *general, const lk_job *job)
{
    const lk_advance_op *op = &general->advance;
    int32_t *tokens = lk_address(op->tokens);
    lk_cursor *cursors = lk_address(op->cursors);
    for (size_t i = 0; lk_is_first_worker(job) && i < job->inputs; i++) {
        cursors[i].position++;
        lk_sequence_advance(lk_input_sequence(&op->batch, i), lk_address(op->batch.words),
                            lk_address(op->batch.step_results), job->inputs, &tokens[i]);
    }
}

lk_needs lk_cpu_score_needs(const lk_op *op, size_t max_inputs)
{
    (void)max_inputs;
    return (lk_needs){.vocab = op->score.vocab};
}

void lk_cpu_score(const lk_op *general, const lk_job *job)
{
    const lk_score_op *op = &general->score;
    const int32_t *tokens = lk_address(op->tokens);
    float *out = lk_address(op->out);
    lk_logits logits = LK_LOGITS_INIT;
    logits.data = lk_address(op->logits);
    logits.vocab = logits.stride = op->vocab;
    for (size_t i; lk_worker_take(job->worker, job->inputs, &i);)
        out[i] = lk_row_logprob(job->sampling, &logits, i, tokens[i]);
}
