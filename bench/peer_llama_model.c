/* A whole model in llama.cpp, with its default f16 cache. On the host,
 * choosing the token is a plain search here, which is faster than its own sampler. */
#include "peers.h"
#include "support.h"

#include <llama.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

/* By their settings. */
static const char *const names[] = {
    "llama.cpp",
    [PEER_FLASH] = "llama.cpp flash",
    [PEER_UNPACKED] = "llama.cpp unpacked",
    [PEER_UNPACKED | PEER_FLASH] = "llama.cpp fl. unp.",
    [PEER_DEVICE_GREEDY] = "llama.cpp argmax",
    [PEER_DEVICE_GREEDY | PEER_FLASH] = "llama.cpp both",
    [PEER_UNIFIED] = "llama.cpp unified",
    [PEER_UNIFIED | PEER_FLASH] = "llama.cpp fl. uni.",
    [PEER_UNIFIED | PEER_DEVICE_GREEDY | PEER_FLASH] = "llama.cpp both uni.",
    [PEER_LARGE_BATCH | PEER_FLASH] = "llama.cpp fl. 2048",
    [PEER_NO_CHOICE] = "llama.cpp no choice",
    [PEER_NO_CHOICE | PEER_FLASH] = "llama.cpp fl. no ch.",
};

typedef struct peer {
    const model_task *task;
    struct llama_context *context;
    struct llama_batch_ext *batch;
    struct llama_sampler_seq_config *device_greedy; /* [task->sequences], or NULL */
    bool chooses;
    size_t steps;
    llama_token tokens[]; /* [task->sequences] */
} peer;

static void add(peer *p, size_t sequence, llama_token token, size_t position, bool picks)
{
    const int32_t at = llama_batch_ext_add_token(p->batch, (llama_seq_id)sequence, token);
    llama_batch_ext_set_pos(p->batch, at, &(llama_pos){(llama_pos)position});
    llama_batch_ext_set_output_logits(p->batch, at, picks);
}

static void process(peer *p)
{
    if (llama_process(p->context, LLAMA_PROCESS_TYPE_DECODE, p->batch))
        die("llama.cpp failed to decode");
    llama_batch_ext_clear(p->batch);
}

static llama_token pick(const peer *p, int32_t output)
{
    if (p->device_greedy) {
        const llama_token token = llama_get_sampled_token_ith(p->context, output);
        if (token == LLAMA_TOKEN_NULL)
            die("llama.cpp picked no token on the GPU");
        return token;
    }
    const float *logits = llama_get_logits_ith(p->context, output);
    float best = logits[0];
    llama_token token = 0;
    for (size_t id = 1; id < p->task->vocab; id++) {
        if (__builtin_expect(logits[id] > best, 0)) {
            best = logits[id];
            token = (llama_token)id;
        }
    }
    return token;
}

static void run_prompt(void *state, size_t calls)
{
    for (peer *p = state; calls--;) {
        const model_task *task = p->task;
        llama_memory_seq_rm(llama_get_memory(p->context), -1, 0, -1);
        for (size_t i = 0; i < task->prompt_count; i++)
            add(p, 0, task->ids[i], i, i + 1 == task->prompt_count);
        process(p);
        p->tokens[0] = pick(p, -1);
    }
}

static void run_steps(void *state, size_t calls)
{
    for (peer *p = state; calls--; p->steps++) {
        const size_t position = p->task->prompt_count + p->steps % p->task->steps;
        llama_memory_seq_rm(llama_get_memory(p->context), -1, (llama_pos)position, -1);
        for (size_t sequence = 0; sequence < p->task->sequences; sequence++)
            add(p, sequence, p->tokens[sequence], position, true);
        process(p);
        llama_synchronize(p->context);
        for (size_t sequence = 0; p->chooses && sequence < p->task->sequences; sequence++)
            p->tokens[sequence] = pick(p, (int32_t)sequence);
    }
}

static void destroy(void *state)
{
    peer *p = state;
    llama_batch_ext_free(p->batch);
    llama_free(p->context);
    for (size_t i = 0; p->device_greedy && i < p->task->sequences; i++)
        llama_sampler_free(p->device_greedy[i].sampler);
    free(p->device_greedy);
    free(p);
}

static void log_errors(enum ggml_log_level level, const char *text, void *user)
{
    if (level == GGML_LOG_LEVEL_ERROR)
        fputs(text, user);
}

struct llama_model *peer_llama_load(const char *path, bool repacks)
{
    llama_log_set(log_errors, stderr);
    struct llama_model_params params = llama_model_default_params();
    params.split_mode = llama_supports_gpu_offload() ? LLAMA_SPLIT_MODE_NONE : params.split_mode;
    params.use_extra_bufts = repacks;
    struct llama_model *model = llama_model_load_from_file(path, params);
    if (!model)
        die("llama.cpp cannot load %s", path);
    return model;
}

void peer_llama_unload(struct llama_model *model)
{
    llama_model_free(model);
}

static peer *create(struct llama_model *model, const model_task *task, unsigned settings)
{
    struct llama_context_params params = llama_context_default_params();
    params.n_ctx = (uint32_t)(task->sequences * (task->prompt_count + task->steps));
    if (task->prompt_count > params.n_batch)
        params.n_batch = (uint32_t)task->prompt_count;
    params.n_ubatch = settings & PEER_LARGE_BATCH ? 2048 : params.n_ubatch;
    params.n_seq_max = (uint32_t)task->sequences;
    params.n_threads = params.n_threads_batch = (int32_t)task->threads;
    params.flash_attn_type =
        settings & PEER_FLASH ? LLAMA_FLASH_ATTN_TYPE_ENABLED : LLAMA_FLASH_ATTN_TYPE_DISABLED;
    params.kv_unified = settings & PEER_UNIFIED;
    params.no_perf = true;

    peer *p = allocate(1, sizeof *p + task->sequences * sizeof *p->tokens);
    p->task = task;
    p->chooses = !(settings & PEER_NO_CHOICE);
    if (settings & PEER_DEVICE_GREEDY) {
        params.n_samplers = task->sequences;
        params.samplers = p->device_greedy = allocate(task->sequences, sizeof *p->device_greedy);
    }
    for (size_t i = 0; i < params.n_samplers; i++) {
        struct llama_sampler *chain =
            llama_sampler_chain_init(llama_sampler_chain_default_params());
        llama_sampler_chain_add(chain, llama_sampler_init_greedy());
        p->device_greedy[i] = (struct llama_sampler_seq_config){(llama_seq_id)i, chain};
    }
    p->context = llama_init_from_model(model, params);
    if (!p->context)
        die("llama.cpp cannot make a context");
    p->batch = llama_batch_ext_init(p->context);
    return p;
}

/* Reads the prompt. Each further sequence gets a copy of its keys and values. */
static peer *start(struct llama_model *model, const model_task *task, unsigned settings)
{
    peer *p = create(model, task, settings);
    run_prompt(p, 1);
    for (size_t i = 1; i < task->sequences; i++) {
        llama_memory_seq_cp(llama_get_memory(p->context), 0, (llama_seq_id)i, -1, -1);
        p->tokens[i] = p->tokens[0];
    }
    return p;
}

int32_t peer_llama_enter_model(bench_case *c, struct llama_model *model, const model_task *task,
                               unsigned settings, float *logits)
{
    peer *p = start(model, task, settings);
    if (!p->device_greedy)
        memcpy(logits, llama_get_logits_ith(p->context, -1), task->vocab * sizeof *logits);
    bench_enter(c, (contender){ROLE_PEER, names[settings], task->steps ? run_steps : run_prompt,
                               destroy, p, NULL});
    return p->tokens[0];
}

typedef struct starter {
    const char *path;
    const model_task *task;
    bool repacks;
} starter;

static double time_start(void *state)
{
    const starter *s = state;
    const double began = now_seconds();
    struct llama_model *model = peer_llama_load(s->path, s->repacks);
    peer *p = start(model, s->task, PEER_FLASH);
    const double seconds = now_seconds() - began;
    destroy(p);
    llama_model_free(model);
    return seconds;
}

/* Without repacking, it only maps the file. */
void peer_llama_enter_start(bench_case *c, const char *path, const model_task *task)
{
    for (int repacks = 0; repacks <= 1; repacks++) {
        starter *s = allocate(1, sizeof *s);
        *s = (starter){path, task, repacks};
        bench_enter(c, (contender){ROLE_PEER, repacks ? "llama.cpp" : "llama.cpp unpacked", NULL,
                                   free, s, time_start});
    }
}

/* ---- Continuous batching, in the manner of its server ---- */

typedef struct slot {
    const batch_request *request; /* or NULL */
    size_t length;                /* of what it has been fed */
    llama_token token;
    int32_t output; /* its place in the batch, or -1 */
} slot;

typedef struct server {
    bench_case *bench_case;
    const batch_task *task;
    model_task sizes;
    peer *peer;
    slot *slots;
    size_t started, ended, agreed;
} server;

/* Running sequences go first, and prompts fill the rest of the batch. */
static void fill_batch(server *s)
{
    const size_t room = llama_n_batch(s->peer->context);
    size_t count = 0;
    for (size_t i = 0; i < s->task->rows; i++) {
        slot *own = &s->slots[i];
        if (!own->request && s->started < s->task->count)
            *own = (slot){.request = &s->task->requests[s->started++]};
        own->output =
            own->request && own->length >= own->request->prompt_count ? (int32_t)count++ : -1;
        if (own->output >= 0)
            add(s->peer, i, own->token, own->length++, true);
    }
    for (size_t i = 0; i < s->task->rows; i++) {
        slot *own = &s->slots[i];
        for (; own->request && own->length < own->request->prompt_count && count < room; count++) {
            const bool is_last = own->length + 1 == own->request->prompt_count;
            add(s->peer, i, own->request->ids[own->length], own->length, is_last);
            own->length++;
            own->output = is_last ? (int32_t)count : -1;
        }
    }
}

static void take_tokens(server *s)
{
    for (size_t i = 0; i < s->task->rows; i++) {
        slot *own = &s->slots[i];
        if (own->output < 0)
            continue;
        own->token = pick(s->peer, own->output);
        const size_t made = own->length + 1 - own->request->prompt_count;
        s->agreed += made == 1 && own->token == own->request->first_token;
        if (made == own->request->new_tokens) {
            llama_memory_seq_rm(llama_get_memory(s->peer->context), (llama_seq_id)i, 0, -1);
            own->request = NULL;
            s->ended++;
        }
    }
}

static double time_batch(void *state)
{
    server *s = state;
    const double start = s->task->clock();
    for (s->started = s->ended = s->agreed = 0; s->ended < s->task->count; take_tokens(s)) {
        fill_batch(s);
        process(s->peer);
    }
    const double seconds = s->task->clock() - start;

    /* Random weights leave the best tokens close, but chance would match almost none. */
    if (s->agreed < s->task->count / 4)
        bench_disagree(s->bench_case, "only %zu of %zu first tokens are llama.cpp's", s->agreed,
                       s->task->count);
    return seconds / (double)s->task->new_tokens;
}

static void destroy_server(void *state)
{
    server *s = state;
    destroy(s->peer);
    free(s->slots);
    free(s);
}

void peer_llama_enter_batch(bench_case *c, struct llama_model *model, const batch_task *task,
                            unsigned settings)
{
    server *s = allocate(1, sizeof *s);
    *s = (server){c,
                  task,
                  {task->vocab, .threads = 1, .sequences = task->rows},
                  .slots = allocate(task->rows, sizeof *s->slots)};
    for (const batch_request *r = task->requests; r < task->requests + task->count; r++)
        if (r->prompt_count + r->new_tokens > s->sizes.steps)
            s->sizes.steps = r->prompt_count + r->new_tokens;
    s->peer = create(model, &s->sizes, settings);
    bench_enter(c, (contender){ROLE_PEER, names[settings], NULL, destroy_server, s, time_batch});
}
