/* Misuse and failures are statuses with their cause, and leave the device fit for use. */
#include "gpu.h"

#include <logitkit/model.h>

#include <dlfcn.h>

enum { ROWS = 2, VOCAB = 5 };

static lk_webgpu_logits small_logits(void)
{
    float *values = scratch((size_t)ROWS * VOCAB, sizeof *values);
    for (size_t i = 0; i < (size_t)ROWS * VOCAB; i++)
        values[i] = (float)i;
    lk_logits logits = single_row(values, VOCAB);
    logits.rows = ROWS;
    return logits_twin(&logits);
}

static void bad_arguments_are_refused(void **state)
{
    (void)state;
    const lk_webgpu_logits good = small_logits();
    lk_webgpu_topk_output out = LK_WEBGPU_TOPK_OUTPUT_INIT;
    lk_webgpu_work *work;
    lk_webgpu_logits l;
#define REFUSED(change, status, words)                                           \
    l = good, change;                                                            \
    CHECK_ERROR(lk_webgpu_topk_work(gpu, &l, NULL, &out, &work), status, words); \
    assert_null(work)
    REFUSED(l.data.buffer = NULL, LK_ERR_ARGUMENT, "data.buffer is NULL");
    REFUSED(l.rows = 0, LK_ERR_ARGUMENT, "rows is 0");
    REFUSED(l.rows = ROWS + 1, LK_ERR_ARGUMENT, "data takes 60 bytes");
    REFUSED(l.stride = SIZE_MAX, LK_ERR_ARGUMENT, "data takes");
    REFUSED(l.data.offset = 4, LK_ERR_ARGUMENT, "multiple of 256");
    REFUSED(l.data.offset = 1024, LK_ERR_ARGUMENT, "from offset 1024");
    REFUSED(l.type = LK_TYPE_Q4_K, LK_ERR_ARGUMENT, "type");
    REFUSED(l.mask_mode = (lk_mask_mode)7, LK_ERR_ARGUMENT, "mask mode is 7");
    WGPUBuffer uniform = wgpu_buffer(&wgpu, 256, WGPUBufferUsage_Uniform);
    REFUSED(l.bias.buffer = uniform, LK_ERR_ARGUMENT, "bias lacks the storage usage");
    wgpuBufferRelease(uniform);
    const lk_webgpu_window window = LK_WEBGPU_WINDOW_INIT;
    CHECK_ERROR(lk_webgpu_topk_work(gpu, &good, &window, &out, &work), LK_ERR_ARGUMENT, "steps");
    CHECK_ERROR(lk_webgpu_topk_work(NULL, &good, NULL, &out, &work), LK_ERR_ARGUMENT, "\"webgpu\"");
    CHECK_ERROR(lk_webgpu_record(NULL, NULL), LK_ERR_ARGUMENT, "work is NULL");
}

static void an_invalid_buffer_is_an_error(void **state)
{
    (void)state;
    lk_webgpu_logits logits = small_logits();
    const lk_webgpu_topk_output out = LK_WEBGPU_TOPK_OUTPUT_INIT;
    lk_webgpu_work *work;
    wgpuBufferDestroy(logits.data.buffer);
    CHECK_ERROR(lk_webgpu_topk_work(gpu, &logits, NULL, &out, &work), LK_ERR_DEVICE, "destroyed");
    logits = small_logits();
    CHECK_OK(lk_webgpu_topk_work(gpu, &logits, NULL, &out, &work));
    lk_webgpu_work_destroy(work);
}

static void a_row_that_is_unset_or_full_fails_alone(void **state)
{
    (void)state;
    const lk_webgpu_logits logits = small_logits();
    int32_t *tokens = scratch(ROWS, sizeof *tokens);
    lk_status *statuses = scratch(ROWS, sizeof *statuses);
    const lk_webgpu_sample_output out = {sizeof out, twin(tokens), .statuses = twin(statuses)};
    lk_webgpu_work *work;
    CHECK_OK(lk_webgpu_sample_work(gpu, &logits, 2, &out, &work));
    lk_sample_params p = LK_SAMPLE_PARAMS_INIT;
    CHECK_ERROR(lk_webgpu_sample_set(work, 0, &p), LK_ERR_ARGUMENT, "LK_SEED_RANDOM");
    p.temperature = 0;
    p.no_repeat_ngram = 1;
    p.history = (const int32_t[]){4, 3, 2};
    p.history_count = 3;
    CHECK_ERROR(lk_webgpu_sample_set(work, ROWS, &p), LK_ERR_ARGUMENT, "no row 2");
    CHECK_ERROR(lk_webgpu_sample_set(work, 1, &p), LK_ERR_LIMIT, "a capacity of 3");
    p.history_count = 1;
    CHECK_OK(lk_webgpu_sample_set(work, 1, &p));
    static const int32_t want[] = {3, 2, -1, -1};
    for (size_t step = 0; step < COUNT(want); step++) {
        record(work);
        copy_from_twin(tokens);
        copy_from_twin(statuses);
        assert_true(tokens[0] == -1 && statuses[0] == LK_ERR_ARGUMENT);
        assert_int_equal(tokens[1], want[step]);
        assert_int_equal(statuses[1], want[step] < 0 ? LK_ERR_LIMIT : LK_OK);
    }
    lk_webgpu_work_destroy(work);
}

static const lk_prompt prompt = {sizeof prompt, (const int32_t[]){5, 6, 7}, .count = 3};

static lk_status generate(lk_decoder *decoder)
{
    lk_generate_params params = LK_GENERATE_PARAMS_INIT;
    params.max_tokens = 4;
    lk_results *results;
    const lk_status status = lk_generate(decoder, &prompt, 1, &params, &results);
    lk_results_destroy(results);
    return status;
}

static uint64_t binding_limit; /* unless 0, what a device is said to have when it is wrapped */

/* This stands in front of wgpu-native's, also for the plug-in. */
LK_API WGPUStatus wgpuDeviceGetLimits(WGPUDevice device, WGPULimits *limits)
{
    WGPUProcDeviceGetLimits real;
    memcpy(&real, &(void *){dlsym(RTLD_NEXT, __func__)}, sizeof real);
    const WGPUStatus status = real(device, limits);
    if (binding_limit)
        limits->maxStorageBufferBindingSize = binding_limit;
    return status;
}

static lk_results *sample_many(lk_device *device)
{
    lk_model *model;
    lk_decoder *decoder;
    lk_results *results;
    lk_sample_params sampling = LK_SAMPLE_PARAMS_INIT;
    lk_generate_params params = LK_GENERATE_PARAMS_INIT;
    sampling.seed = 1;
    params.sampling = &sampling;
    params.samples = 48;
    params.max_tokens = 3;
    params.flags = LK_GENERATE_NO_DRAFTS;
    CHECK_OK(lk_model_load(device, TEST_DATA "/vectors/models/llama", NULL, &model));
    CHECK_OK(lk_model_decoder(model, &decoder));
    CHECK_OK(lk_generate(decoder, &prompt, 1, &params, &results));
    lk_decoder_destroy(decoder);
    lk_model_destroy(model);
    return results;
}

/* 48 KiB hold the logits of 38 rows, the sampler's maxima of 24, and a layer's keys for
 * 48 pages. */
static void a_batch_that_no_binding_holds_takes_turns(void **state)
{
    (void)state;
    lk_device *small;
    binding_limit = 48 << 10;
    const lk_status status = lk_webgpu_device_wrap(wgpu.device, &small);
    binding_limit = 0;
    CHECK_OK(status);
    lk_results *want = sample_many(gpu), *got = sample_many(small);
    assert_true(lk_results_timings(got)->steps > lk_results_timings(want)->steps);
    for (size_t i = 0; i < lk_results_count(want); i++) {
        const lk_result *a = lk_results_get(want, i), *b = lk_results_get(got, i);
        assert_true(a->count == 3 && b->count == 3);
        assert_memory_equal(a->tokens, b->tokens, 3 * sizeof *a->tokens);
    }
    lk_results_destroy(want);
    lk_results_destroy(got);
    lk_device_close(small);
}

static void a_lost_device_is_an_error(void **state)
{
    (void)state;
    wgpu_engine doomed;
    lk_device *device;
    lk_model *model, *second;
    lk_decoder *decoder;
    lk_sampler *sampler;
    assert_true(wgpu_open(&doomed, getenv("LK_ISA"), false));
    CHECK_OK(lk_webgpu_device_wrap(doomed.device, &device));
    CHECK_OK(lk_model_load(device, TEST_DATA "/vectors/models/llama", NULL, &model));
    CHECK_OK(lk_model_decoder(model, &decoder));
    CHECK_OK(lk_sampler_create(device, VOCAB, &sampler));
    CHECK_OK(generate(decoder));
    lk_webgpu_logits row = LK_WEBGPU_LOGITS_INIT;
    row.data.buffer = wgpu_buffer(&doomed, 256, WGPUBufferUsage_Storage);
    row.vocab = VOCAB;
    lk_generate_params few = LK_GENERATE_PARAMS_INIT;
    few.max_tokens = 4;
    lk_engine *under_way;
    lk_request *request;
    CHECK_OK(lk_engine_create(decoder, NULL, &under_way));
    CHECK_OK(lk_engine_add(under_way, &prompt, &few, &request));
    CHECK_OK(lk_engine_submit(under_way));

    wgpuDeviceDestroy(doomed.device);
    CHECK_ERROR(lk_engine_collect(under_way), LK_ERR_DEVICE, "WebGPU device is lost");
    lk_request_destroy(request);
    const lk_webgpu_topk_output out = LK_WEBGPU_TOPK_OUTPUT_INIT;
    lk_webgpu_work *work;
    CHECK_ERROR(lk_webgpu_topk_work(device, &row, NULL, &out, &work), LK_ERR_DEVICE,
                "WebGPU device is lost");
    wgpuBufferRelease(row.data.buffer);
    int32_t token;
    const float logits[VOCAB] = {0};
    const lk_sample_params params = LK_SAMPLE_PARAMS_INIT;
    CHECK_ERROR(generate(decoder), LK_ERR_DEVICE, "WebGPU device is lost");
    CHECK_ERROR(lk_sample(sampler, logits, VOCAB, &params, &token), LK_ERR_DEVICE,
                "WebGPU device is lost");
    assert_int_equal(token, -1);
    CHECK_ERROR(lk_model_load(device, TEST_DATA "/vectors/models/llama", NULL, &second),
                LK_ERR_DEVICE, "WebGPU device is lost");
    lk_sampler_destroy(sampler);
    lk_decoder_destroy(decoder);
    lk_model_destroy(model);
    lk_device_close(device);
    wgpu_close(&doomed);
}

static void a_missing_device_is_an_error(void **state)
{
    (void)state;
    lk_device_params params = LK_DEVICE_PARAMS_INIT;
    lk_device *device;
    params.name = "webgpu";
    params.isa = "avx2";
    CHECK_ERROR(lk_device_open(&params, &device), LK_ERR_DEVICE, "no instruction set \"avx2\"");
    params.isa = NULL;
    assert_int_equal(setenv("VK_LOADER_DRIVERS_DISABLE", "*", 1), 0);
    const lk_status status = lk_device_open(&params, &device);
    assert_int_equal(unsetenv("VK_LOADER_DRIVERS_DISABLE"), 0);
    CHECK_ERROR(status, LK_ERR_DEVICE, "there is no WebGPU device");
    assert_null(device);
}

int run_fault_tests(void)
{
    const struct CMUnitTest faults[] = {
        TEST(bad_arguments_are_refused),
        TEST(an_invalid_buffer_is_an_error),
        TEST(a_row_that_is_unset_or_full_fails_alone),
        TEST(a_batch_that_no_binding_holds_takes_turns),
        TEST(a_missing_device_is_an_error),
        TEST(a_lost_device_is_an_error),
    };
    return cmocka_run_group_tests(faults, NULL, NULL);
}
