/* What the host can see to be wrong is refused, and nothing is enqueued. */
#include "batches.h"

#include <string.h>

#define REFUSED(call, words) check_refused(call, #call, words)

static void check_refused(lk_status status, const char *call, const char *words)
{
    CHECK(status == LK_ERR_ARGUMENT && strstr(lk_last_error(), words),
          "%s: status %d, \"%s\"; want LK_ERR_ARGUMENT, with \"%s\"", call, (int)status,
          lk_last_error(), words);
    lk_set_error("%s", "");
}

typedef struct arguments {
    lk_cuda_queue queue;
    lk_logits logits;
    lk_cuda_params params;
    lk_sample_output sample;
    lk_topk_output topk;
    lk_window window;
} arguments;

/* All write to `tokens`. The bias makes each need the workspace. */
static arguments good_arguments(int32_t *tokens)
{
    static const lk_sample_params greedy = {sizeof greedy, .top_p = 1, .typical_p = 1,
                                            .min_keep = 1, .repetition_penalty = 1};
    arguments a = {LK_CUDA_QUEUE_INIT,    LK_LOGITS_INIT,      LK_CUDA_PARAMS_INIT,
                   LK_SAMPLE_OUTPUT_INIT, LK_TOPK_OUTPUT_INIT, LK_WINDOW_INIT};
    a.logits.vocab = 1000;
    a.logits.data = a.logits.bias = twin(scratch(a.logits.vocab, sizeof(float)));
    a.queue = queue_for(0, &a.logits);
    a.params.shared = &greedy;
    a.sample.tokens = a.topk.best_allowed = a.window.tokens = twin(tokens);
    a.window.frontiers = twin(memset(scratch(1, sizeof(size_t)), 0, sizeof(size_t)));
    a.window.ring = twin(scratch(1, sizeof(int32_t)));
    a.window.capacity = 1;
    return a;
}

static void all_refuse(const lk_cuda_queue *queue, const lk_logits *logits, const arguments *a,
                       const char *words)
{
    REFUSED(lk_cuda_sample_batch(queue, logits, &a->params, &a->sample), words);
    REFUSED(lk_cuda_topk(queue, logits, &a->topk), words);
    REFUSED(lk_cuda_window_step(queue, logits, &a->window, &a->topk), words);
}

/* After the refusals the output is as it was, and the arguments that they started from work. */
static void check_untouched(const arguments *a, int32_t *tokens)
{
    const int32_t poison = *tokens;
    copy_from_twin(tokens);
    assert_int_equal(*tokens, poison);
    CHECK_OK(lk_cuda_sample_batch(&a->queue, &a->logits, &a->params, &a->sample));
    copy_from_twin(tokens);
    assert_int_equal(*tokens, 0);
}

static void a_bad_queue_is_refused(void **state)
{
    (void)state;
    int32_t *tokens = scratch(1, sizeof *tokens);
    const arguments a = good_arguments(tokens);
    lk_cuda_queue q[5] = {a.queue, a.queue, a.queue, a.queue, a.queue};
    q[0].workspace_bytes--;
    q[1] = sized_queue(0, a.queue.workspace_bytes + 8);
    q[1].workspace = (char *)q[1].workspace + 8;
    q[1].workspace_bytes -= 8;
    q[2].workspace = NULL;
    q[3].device = NULL;
    CHECK_OK(lk_device_open(NULL, &q[4].device));
    for (size_t i = 0; i < COUNT(q); i++)
        all_refuse(&q[i], &a.logits, &a, i < 3 ? "workspace" : "device");
    all_refuse(NULL, &a.logits, &a, "");
    size_t size;
    REFUSED(lk_cuda_workspace_size(q[4].device, 1, 1, &size), "device");
    lk_device_close(q[4].device);
    check_untouched(&a, tokens);
}

static void bad_logits_and_outputs_are_refused(void **state)
{
    (void)state;
    int32_t *tokens = scratch(1, sizeof *tokens);
    const arguments a = good_arguments(tokens);
    static const char *const faults[] = {"data", "vocab", "vocab", "stride", "type"};
    lk_logits l[5] = {a.logits, a.logits, a.logits, a.logits, a.logits};
    l[0].data = NULL;
    l[1].vocab = 0;
    l[2].vocab = LK_MAX_VOCAB + 1;
    l[3].stride = a.logits.vocab - 1;
    l[4].type = LK_TYPE_Q4_K;
    for (size_t i = 0; i < COUNT(l); i++)
        all_refuse(&a.queue, &l[i], &a, faults[i]);
    all_refuse(&a.queue, NULL, &a, "");

    arguments b = a;
    b.sample.tokens = NULL;
    b.topk.k = LK_MAX_TOP + 1;
    b.window.ring = NULL;
    REFUSED(lk_cuda_sample_batch(&a.queue, &a.logits, &a.params, &b.sample), "tokens");
    REFUSED(lk_cuda_sample_batch(&a.queue, &a.logits, &a.params, NULL), "");
    REFUSED(lk_cuda_topk(&a.queue, &a.logits, &b.topk), "k is");
    REFUSED(lk_cuda_topk(&a.queue, &a.logits, NULL), "");
    REFUSED(lk_cuda_window_step(&a.queue, &a.logits, &b.window, &a.topk), "ring");
    REFUSED(lk_cuda_workspace_size(gpu, 1, 1, NULL), "size_bytes");
    check_untouched(&a, tokens);
}

int run_refusal_tests(void)
{
    const struct CMUnitTest refusals[] = {
        TEST(a_bad_queue_is_refused),
        TEST(bad_logits_and_outputs_are_refused),
    };
    return cmocka_run_group_tests(refusals, NULL, NULL);
}
