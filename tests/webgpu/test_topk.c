/* An engine's top-k and window against the CPU's, bit for bit. */
#include "gpu.h"

static lk_logits guarded_logits(uint64_t *random)
{
    lk_logits logits = dense_logits(random, 12);
    if (!logits.masks && one_in(random, 2))
        add_masks(random, &logits);
    if (logits.mask_modes && one_in(random, 5))
        ((lk_mask_mode *)logits.mask_modes)[0] = (lk_mask_mode)3;
    return logits;
}

/* The threshold fades out towards 256. */
static lk_topk_output some_output(uint64_t *random, size_t rows)
{
    lk_topk_output out =
        topk_output(rows, (size_t)PICK(random, 1, 2, 16, 50, 250, 257, LK_MAX_TOP));
    if (one_in(random, 3))
        drop_some_arrays(random, &out);
    out.counts = out.counts ? out.counts : scratch(rows, sizeof *out.counts);
    return out;
}

static lk_webgpu_work *prepare(const lk_logits *logits, const lk_webgpu_window *window,
                               const lk_topk_output *out)
{
    const lk_webgpu_logits on_gpu = logits_twin(logits);
    lk_webgpu_topk_output output = {sizeof output, .k = out->k};
#define TWIN(name, width) output.name = twin(out->name);
    TOPK_ARRAYS(TWIN, *out)
    lk_webgpu_work *work;
    CHECK_OK(lk_webgpu_topk_work(gpu, &on_gpu, window, &output, &work));
    return work;
}

static void check(size_t rows, const lk_topk_output *got, const lk_topk_output *want)
{
    const char *const where = "webgpu";
#define FETCH(name, width) copy_from_twin(got->name);
    TOPK_ARRAYS(FETCH, *got)
    for (size_t got_row = 0, want_row = 0; got_row < rows; got_row++, want_row++) {
        TOPK_ARRAYS(CHECK_ARRAY, *got)
    }
}

static void topk_case(uint64_t *random)
{
    const lk_logits logits = guarded_logits(random);
    const lk_topk_output got = some_output(random, logits.rows),
                         want = topk_output(logits.rows, got.k);
    lk_webgpu_work *work = prepare(&logits, NULL, &got);
    record(work);
    lk_webgpu_work_destroy(work);
    (void)lk_topk(cpu_sampler, &logits, &want);
    check(logits.rows, &got, &want);
}

static void topk_gives_the_bits_of_the_cpu(void **state)
{
    (void)state;
    run_cases(__func__, effort(30, 1500), topk_case);
}

/* Several steps go into one pass, and the frontiers lie before, among and after them. */
static void window_case(uint64_t *random)
{
    const lk_logits logits = guarded_logits(random);
    const size_t rows = logits.rows, count = 1 + random_below(random, 8);
    lk_window window = {sizeof window, 1 + random_below(random, 40),
                        .capacity = 1 + random_below(random, 9)};
    size_t *frontiers = scratch(rows, sizeof *frontiers);
    uint32_t *steps = scratch(rows, sizeof *steps), *narrow = scratch(rows, sizeof *narrow);
    for (size_t row = 0; row < rows; row++) {
        steps[row] = (uint32_t)window.step;
        narrow[row] =
            (uint32_t)(frontiers[row] = window.step - 1 + random_below(random, count + 2));
    }
    const size_t places = rows * window.capacity;
    int32_t *ring = scratch(places, sizeof *ring), *tokens = scratch(rows, sizeof *tokens);
    window.frontiers = frontiers;
    window.ring = scratch(places, sizeof *ring);
    window.tokens = scratch(rows, sizeof *tokens);
    for (size_t i = 0; i < places; i++)
        ring[i] = window.ring[i] = (int32_t)random_below(random, 5) - 1;

    const lk_topk_output got = some_output(random, rows), want = topk_output(rows, got.k);
    const lk_webgpu_window on_gpu = {sizeof on_gpu, twin(steps),     twin(narrow),
                                     twin(ring),    window.capacity, twin(tokens)};
    lk_webgpu_work *work = prepare(&logits, &on_gpu, &got);
    for (size_t i = 0; i < count; i++, window.step++) {
        record(work);
        (void)lk_window_step(cpu_sampler, &logits, &window, &want);
    }
    lk_webgpu_work_destroy(work);
    check(rows, &got, &want);
    copy_from_twin(ring);
    copy_from_twin(tokens);
    copy_from_twin(steps);
    check_elements("webgpu", 0, "ring", ring, window.ring, places, sizeof *ring);
    check_elements("webgpu", 0, "tokens", tokens, window.tokens, rows, sizeof *tokens);
    CHECK(steps[rows - 1] == window.step, "the step is %u, want %zu", steps[rows - 1], window.step);
}

static void a_window_in_one_pass_gives_the_bits_of_the_cpu(void **state)
{
    (void)state;
    run_cases(__func__, effort(15, 400), window_case);
}

int run_topk_tests(void)
{
    const struct CMUnitTest topk[] = {
        TEST(topk_gives_the_bits_of_the_cpu),
        TEST(a_window_in_one_pass_gives_the_bits_of_the_cpu),
    };
    return cmocka_run_group_tests(topk, NULL, NULL);
}
