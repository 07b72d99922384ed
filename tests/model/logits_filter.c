/* Usage: logits_filter MODEL [STEPS]
 * Standard input holds int32_t: for each sequence the lengths of its source and of its decoder's
 * input, then those ids. Standard output gets the weights' bytes as a uint64_t, then the logits
 * after each decoder input, with the model quantised at load. With STEPS the model runs as it is
 * stored, at precision f32, and all but that many inputs are prefilled and give no logits. */
#include "support/check.h"

#include <logitkit/model.h>

#include <stdio.h>

static void write_logits(lk_decoder *decoder, size_t vocab, size_t source_count, size_t count,
                         size_t steps)
{
    const uint32_t row = 0;
    int32_t *ids = must_alloc(source_count + count, sizeof *ids);
    float *logits = must_alloc(vocab, sizeof *logits);
    assert_int_equal(fread(ids, sizeof *ids, source_count + count, stdin), source_count + count);
    const lk_prefix prefix = {ids + source_count, count - steps, ids, source_count};
    expect_ok(lk_decoder_prefill(decoder, &prefix, 1, 1, steps));
    for (size_t i = prefix.count; i < count; i++) {
        expect_ok(lk_decoder_step(decoder, &row, ids + source_count + i, 1, logits));
        assert_int_equal(fwrite(logits, sizeof *logits, vocab, stdout), vocab);
    }
    free(logits);
    free(ids);
}

int main(int argc, char **argv)
{
    lk_device *device = open_tested(NULL, 1);
    lk_model_params params = LK_MODEL_PARAMS_INIT;
    lk_model *model;
    lk_decoder *decoder;
    assert_in_range(argc, 2, 3);
    const size_t steps = argc == 3 ? strtoul(argv[2], NULL, 10) : 0;
    params.quantize = steps ? LK_QUANTIZE_NONE : LK_QUANTIZE_Q4_K;
    params.precision = steps ? LK_PRECISION_F32 : LK_PRECISION_AUTO;
    expect_ok(lk_model_load(device, argv[1], &params, &model));
    expect_ok(lk_model_decoder(model, &decoder));
    const lk_model_info *info = lk_model_get_info(model);
    assert_int_equal(fwrite(&info->weight_bytes, sizeof info->weight_bytes, 1, stdout), 1);
    for (int32_t counts[2]; fread(counts, sizeof counts, 1, stdin) == 1;)
        write_logits(decoder, info->vocab, (size_t)counts[0], (size_t)counts[1],
                     steps ? steps : (size_t)counts[1]);
    lk_decoder_destroy(decoder);
    lk_model_destroy(model);
    lk_device_close(device);
    return fflush(stdout) != 0;
}
