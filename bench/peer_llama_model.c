/* A whole model in llama.cpp, with its defaults: repacked weights and an f16 cache. On the host,
 * choosing the token is a plain search here, which is faster than its own sampler. */
#include "peers.h"
#include "support.h"

#include <llama.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

typedef struct peer {
    const model_task *task;
    struct llama_context *context;
    struct llama_batch_ext *batch;
    struct llama_sampler *device_greedy; /* or NULL */
    size_t steps;
    llama_token token;
} peer;

/* Feeds `count` tokens at position `first`, dropping what stood there, and picks the next. */
static void feed(peer *p, const llama_token *tokens, size_t first, size_t count)
{
    llama_memory_seq_rm(llama_get_memory(p->context), 0, (llama_pos)first, -1);
    llama_batch_ext_clear(p->batch);
    for (size_t i = 0; i < count; i++) {
        const int32_t at = llama_batch_ext_add_token(p->batch, 0, tokens[i]);
        llama_batch_ext_set_pos(p->batch, at, &(llama_pos){(llama_pos)(first + i)});
        llama_batch_ext_set_output_logits(p->batch, at, i + 1 == count);
    }
    if (llama_process(p->context, LLAMA_PROCESS_TYPE_DECODE, p->batch))
        die("llama.cpp failed to decode");
    if (p->device_greedy) {
        p->token = llama_get_sampled_token_ith(p->context, -1);
        if (p->token == LLAMA_TOKEN_NULL)
            die("llama.cpp picked no token on the GPU");
        return;
    }
    const float *logits = llama_get_logits_ith(p->context, -1);
    float best = logits[0];
    p->token = 0;
    for (size_t id = 1; id < p->task->vocab; id++) {
        if (__builtin_expect(logits[id] > best, 0)) {
            best = logits[id];
            p->token = (llama_token)id;
        }
    }
}

static void run_prompt(void *state, size_t calls)
{
    for (peer *p = state; calls--;)
        feed(p, p->task->ids, 0, p->task->prompt_count);
}

static void run_steps(void *state, size_t calls)
{
    for (peer *p = state; calls--; p->steps++)
        feed(p, &p->token, p->task->prompt_count + p->steps % p->task->steps, 1);
}

static void destroy(void *state)
{
    peer *p = state;
    llama_batch_ext_free(p->batch);
    llama_free(p->context);
    llama_sampler_free(p->device_greedy);
    free(p);
}

static void log_errors(enum ggml_log_level level, const char *text, void *user)
{
    if (level == GGML_LOG_LEVEL_ERROR)
        fputs(text, user);
}

struct llama_model *peer_llama_load(const char *path)
{
    llama_log_set(log_errors, stderr);
    struct llama_model_params params = llama_model_default_params();
    params.split_mode = llama_supports_gpu_offload() ? LLAMA_SPLIT_MODE_NONE : params.split_mode;
    struct llama_model *model = llama_model_load_from_file(path, params);
    if (!model)
        die("llama.cpp cannot load %s", path);
    return model;
}

void peer_llama_unload(struct llama_model *model)
{
    llama_model_free(model);
}

int32_t peer_llama_enter_model(bench_case *c, struct llama_model *model, const model_task *task,
                               unsigned settings, float *logits)
{
    static const char *const names[] = {"llama.cpp", "llama.cpp flash", "llama.cpp argmax",
                                        "llama.cpp both"};
    struct llama_context_params params = llama_context_default_params();
    params.n_ctx = (uint32_t)(task->prompt_count + task->steps);
    params.n_threads = params.n_threads_batch = (int32_t)task->threads;
    params.flash_attn_type =
        settings & PEER_FLASH ? LLAMA_FLASH_ATTN_TYPE_ENABLED : LLAMA_FLASH_ATTN_TYPE_DISABLED;
    params.no_perf = true;

    peer *p = allocate(1, sizeof *p);
    p->task = task;
    struct llama_sampler_seq_config sampler = {0};
    if (settings & PEER_DEVICE_GREEDY) {
        p->device_greedy = llama_sampler_chain_init(llama_sampler_chain_default_params());
        llama_sampler_chain_add(p->device_greedy, llama_sampler_init_greedy());
        sampler.sampler = p->device_greedy;
        params.samplers = &sampler;
        params.n_samplers = 1;
    }
    p->context = llama_init_from_model(model, params);
    if (!p->context)
        die("llama.cpp cannot make a context");
    p->batch = llama_batch_ext_init(p->context);
    run_prompt(p, 1);
    if (!p->device_greedy)
        memcpy(logits, llama_get_logits_ith(p->context, -1), task->vocab * sizeof *logits);
    bench_enter(c, (contender){ROLE_PEER, names[settings], task->steps ? run_steps : run_prompt,
                               destroy, p, NULL});
    return p->token;
}
