/* Each step is submitted as it is encoded, and a window takes one read. These two functions stand
 * in front of wgpu-native's, also for the plug-in, and count. */
#include "gpu.h"

#include <logitkit/model.h>

#include <dlfcn.h>

static size_t submissions, mappings;

LK_API void wgpuQueueSubmit(WGPUQueue queue, size_t commandCount, const WGPUCommandBuffer *commands)
{
    WGPUProcQueueSubmit real;
    memcpy(&real, &(void *){dlsym(RTLD_NEXT, __func__)}, sizeof real);
    submissions++;
    real(queue, commandCount, commands);
}

LK_API WGPUFuture wgpuBufferMapAsync(WGPUBuffer buffer, WGPUMapMode mode, size_t offset,
                                     size_t size, WGPUBufferMapCallbackInfo callbackInfo)
{
    WGPUProcBufferMapAsync real;
    memcpy(&real, &(void *){dlsym(RTLD_NEXT, __func__)}, sizeof real);
    mappings++;
    return real(buffer, mode, offset, size, callbackInfo);
}

typedef struct cost {
    size_t submissions, mappings;
} cost;

static cost generate(lk_decoder *decoder, lk_generate_params params, size_t tokens)
{
    const lk_prompt prompt = {sizeof prompt, (const int32_t[]){5, 6, 7}, .count = 3};
    lk_results *results;
    params.max_tokens = tokens;
    params.flags = LK_GENERATE_NO_DRAFTS;
    submissions = mappings = 0;
    CHECK_OK(lk_generate(decoder, &prompt, 1, &params, &results));
    assert_int_equal(lk_results_timings(results)->steps, tokens);
    lk_results_destroy(results);
    return (cost){submissions, mappings};
}

/* The read is a submission too. Under a guard, the first forward pass is submitted ahead of the
 * masks. */
static void check_cost(lk_decoder *decoder, lk_generate_params params)
{
    (void)generate(decoder, params, 24); /* which makes the cache and the plans */
    for (params.window = 1; params.window <= 8; params.window *= 8) {
        const cost one = generate(decoder, params, 8), three = generate(decoder, params, 24);
        assert_int_equal(three.submissions - one.submissions,
                         16 + 16 / params.window * (1 + params.guard_count));
        assert_int_equal(three.mappings - one.mappings, 16 / params.window);
    }
}

static void a_window_takes_one_read(void **state)
{
    (void)state;
    lk_model *model;
    lk_decoder *decoder;
    CHECK_OK(lk_model_load(gpu, TEST_DATA "/vectors/models/llama", NULL, &model));
    CHECK_OK(lk_model_decoder(model, &decoder));
    lk_generate_params params = LK_GENERATE_PARAMS_INIT;
    check_cost(decoder, params);

    lk_guard *guard; /* no draft is wrong, as this bans no existing token */
    CHECK_OK(lk_guard_from_ids(LK_MASK_BAN, &(int32_t){LK_MAX_VOCAB - 1}, 1, &guard));
    params.guards = &guard;
    params.guard_count = 1;
    check_cost(decoder, params);
    /* The default under a guard is 2. */
    assert_int_equal(generate(decoder, params, 24).mappings - generate(decoder, params, 8).mappings,
                     8);
    lk_guard_destroy(guard);

    params = (lk_generate_params)LK_GENERATE_PARAMS_INIT;
    params.beams = 3;
    check_cost(decoder, params);
    lk_decoder_destroy(decoder);
    lk_model_destroy(model);
}

int run_submit_tests(void)
{
    const struct CMUnitTest submits[] = {TEST(a_window_takes_one_read)};
    return cmocka_run_group_tests(submits, NULL, NULL);
}
