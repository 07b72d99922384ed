/* The peers. Each call does a task once to yield its output, and enters a contender that repeats
 * it. A build that lacks a peer takes its functions from peer_missing.c, where they
 * enter nothing. */
#ifndef BENCH_PEERS_H
#define BENCH_PEERS_H

#include "bench.h"
#include "rows.h"

typedef struct sample_task {
    const row *logits;
    lk_sample_params params;
    size_t guarded_k; /* if not 0: in place of a draw, the best tokens that the row's mask allows */
} sample_task;

/* A token that a task may yield. Without a random draw, the probability is left at 0. */
typedef struct kept_token {
    int32_t id;
    float logit; /* as it stands in the row */
    float probability;
} kept_token;

/* Fills kept[vocab] and returns the count, which is 0 if the peer is missing. */
size_t peer_llama_enter_sampler(bench_case *c, const sample_task *task, kept_token *kept);

/* SiLU gate/up on Q4_K weights. Each call takes the next layer. */
typedef struct gate_up_task {
    const uint8_t *weights; /* [layers][gate, up][matrix_bytes] */
    size_t layers, matrix_bytes, rows, columns;
    const float *x; /* [inputs][columns] */
    size_t inputs, threads;
} gate_up_task;

/* ggml has several layouts for weights, and which is the fastest depends on the CPU and
 * the task. */
typedef enum peer_layout { LAYOUT_REPACKED, LAYOUT_PLAIN, LAYOUT_AMX, LAYOUT_COUNT } peer_layout;

/* Fills y[inputs][rows] from the first layer. False if the peer or that layout is missing. */
bool peer_ggml_enter_gate_up(bench_case *c, const gate_up_task *task, peer_layout layout, float *y);

/* A call reads the prompt and picks a token. With `steps`, it generates one token instead, at each
 * of that many positions after the prompt in turn. */
typedef struct model_task {
    size_t vocab;
    const int32_t *ids;
    size_t prompt_count, steps, threads;
    size_t sequences; /* that take each step together, all from that prompt */
} model_task;

/* llama.cpp's copy of a model, on the GPU if a peer_ggml_open_ call has found one. NULL if the peer
 * is missing. It must outlive its contenders. */
struct llama_model *peer_llama_load(const char *path, bool repacks);
void peer_llama_unload(struct llama_model *model);

/* Flash attention; a model that was loaded without repacking; picking the token on the GPU; one
 * KV cache for all sequences; 2,048 tokens of a prompt at a time, in place of 512; steps that
 * pick no token, as in llama-batched-bench. */
enum {
    PEER_FLASH = 1,
    PEER_UNPACKED = 2,
    PEER_DEVICE_GREEDY = 4,
    PEER_UNIFIED = 8,
    PEER_LARGE_BATCH = 16,
    PEER_NO_CHOICE = 32
};

/* Fills logits[vocab] for the prompt, unless they stay on the GPU. Returns the greedy token. */
int32_t peer_llama_enter_model(bench_case *c, struct llama_model *model, const model_task *task,
                               unsigned settings, float *logits);

/* A call loads the file, and reads the prompt up to the first token. */
void peer_llama_enter_start(bench_case *c, const char *path, const model_task *task);

typedef struct batch_request {
    int32_t *ids;
    size_t prompt_count, new_tokens;
    int32_t first_token; /* that logitkit chose */
} batch_request;

/* Greedy requests, of which the next starts whenever one of `rows` is free. */
typedef struct batch_task {
    size_t vocab;
    batch_request *requests;
    size_t count, rows;
    size_t new_tokens; /* of them all */
    double (*clock)(void);
} batch_task;

/* A turn serves them all on one thread, and yields the seconds a new token. It comes after one of
 * ours, whose first tokens it checks. */
void peer_llama_enter_batch(bench_case *c, struct llama_model *model, const batch_task *task,
                            unsigned settings);

/* Each loads that back end of ggml, and prints a line on it. False if it is missing. */
bool peer_ggml_open_cuda(void);
bool peer_ggml_open_vulkan(void);

/* Copies the task's weights to the GPU, where each of its `layers` holds the first. */
typedef struct peer_weights peer_weights;
peer_weights *peer_ggml_cuda_load(const gate_up_task *task);
void peer_ggml_cuda_unload(peer_weights *weights);
/* Fills y[inputs][rows]. */
void peer_ggml_cuda_enter(bench_case *c, const char *name, const peer_weights *weights,
                          const gate_up_task *task, float *y);

/* For bench_check_near(). Either side's rounding may cost 1%, and adds up over the layers. */
#define GATE_UP_TOLERANCE 0.02
#define MODEL_TOLERANCE 0.1

/* How long the peers' idle threads may keep a core busy. */
#define OPENMP_SPIN_SECONDS 20e-3

/* For the peers' own files: silences all but warnings and errors. */
void peer_ggml_log_problems(void);

/* Prints a line on how llama.cpp and ggml were built, or that they were not. */
void peer_ggml_describe(void);

#endif
