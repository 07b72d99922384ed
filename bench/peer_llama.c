/* llama.cpp's sampler chain. A call does what llama_sampler_sample() does with a context's logits:
 * it fills an array of candidates, and applies the chain to that. */
#include "peers.h"
#include "support.h"

#include <llama.h>
#include <stdlib.h>

typedef struct peer {
    const sample_task *task;
    struct llama_sampler *chain;
    llama_token_data *candidates; /* [vocab] */
} peer;

/* Only the samplers that the task needs, in the fastest order that yields the same tokens. */
static struct llama_sampler *create_chain(const sample_task *task)
{
    const lk_sample_params *p = &task->params;
    struct llama_sampler_chain_params chain_params = llama_sampler_chain_default_params();
    chain_params.no_perf = true;
    struct llama_sampler *chain = llama_sampler_chain_init(chain_params);
    if (task->guarded_k) {
        llama_sampler_chain_add(chain, llama_sampler_init_top_k((int32_t)task->guarded_k));
        return chain;
    }
    if (p->history_count) {
        /* The default chain starts with the penalties, at a hash look-up for every token. As they
         * only lower scores, the best k afterwards are among the best k + history before. */
        const int32_t history = (int32_t)p->history_count;
        if (p->top_k > 0)
            llama_sampler_chain_add(chain, llama_sampler_init_top_k(p->top_k + history));
        llama_sampler_chain_add(chain, llama_sampler_init_penalties((int32_t)task->logits->vocab,
                                                                    history, p->repetition_penalty,
                                                                    p->frequency_penalty,
                                                                    p->presence_penalty));
        for (int32_t i = 0; i < history; i++)
            llama_sampler_accept(chain, p->history[i]);
    }
    if (p->temperature <= 0) {
        llama_sampler_chain_add(chain, llama_sampler_init_greedy());
        return chain;
    }
    if (p->top_k > 0)
        llama_sampler_chain_add(chain, llama_sampler_init_top_k(p->top_k));
    if (p->temperature != 1)
        llama_sampler_chain_add(chain, llama_sampler_init_temp(p->temperature));
    if (p->typical_p < 1)
        llama_sampler_chain_add(chain, llama_sampler_init_typical(p->typical_p, 1));
    if (p->top_p < 1)
        llama_sampler_chain_add(chain, llama_sampler_init_top_p(p->top_p, 1));
    if (p->min_p > 0)
        llama_sampler_chain_add(chain, llama_sampler_init_min_p(p->min_p, 1));
    llama_sampler_chain_add(chain, llama_sampler_init_dist((uint32_t)p->seed));
    return chain;
}

static size_t fill_candidates(const sample_task *task, llama_token_data *restrict candidates)
{
    const row r = *task->logits;
    if (!task->guarded_k) {
        for (size_t id = 0; id < r.vocab; id++)
            candidates[id] = (llama_token_data){(llama_token)id, row_logit(&r, id), 0};
        return r.vocab;
    }
    /* llama.cpp has no masks. Listing only the allowed tokens is the cheapest way to apply one. */
    size_t count = 0;
    for (size_t word = 0; word < r.vocab / 32; word++) {
        for (uint32_t bits = r.mask[word]; bits; bits &= bits - 1) {
            const size_t id = word * 32 + (size_t)__builtin_ctz(bits);
            candidates[count++] = (llama_token_data){(llama_token)id, row_logit(&r, id), 0};
        }
    }
    return count;
}

static llama_token_data_array apply(const peer *p)
{
    llama_token_data_array array = {
        .data = p->candidates, .size = fill_candidates(p->task, p->candidates), .selected = -1};
    llama_sampler_apply(p->chain, &array);
    return array;
}

static void run(void *state, size_t calls)
{
    while (calls--)
        apply(state);
}

static void destroy(void *state)
{
    peer *p = state;
    llama_sampler_free(p->chain);
    free(p->candidates);
    free(p);
}

size_t peer_llama_enter_sampler(bench_case *c, const sample_task *task, kept_token *kept)
{
    peer *p = allocate(1, sizeof *p);
    *p = (peer){task, create_chain(task),
                allocate_huge(task->logits->vocab * sizeof *p->candidates)};
    bench_enter(c, (contender){ROLE_PEER, "llama.cpp", run, destroy, p, NULL});

    llama_token_data_array array = apply(p);
    if (task->params.temperature <= 0) {
        array.data += array.selected;
        array.size = 1;
    }
    for (size_t i = 0; i < array.size; i++) {
        const llama_token_data *token = &array.data[i];
        kept[i] = (kept_token){token->id, row_logit(task->logits, (size_t)token->id), token->p};
    }
    return array.size;
}
