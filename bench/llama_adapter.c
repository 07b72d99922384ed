/* llama.cpp generating with its own sampler chain, and with the adapter in place of that; and many
 * requests on the adapter's decoder, batched continuously and in fixed groups. */
#include "model_file.h"
#include "peers.h"
#include "support.h"

#include <logitkit/llama_cpp.h>

#include <stdio.h>
#include <stdlib.h>

enum { STEPS = 64, THREADS = 2 };

typedef struct loop {
    struct llama_context *context;
    struct llama_batch_ext *batch;
    struct llama_sampler *sampler;
    bool direct;
    llama_pos position;
    llama_token token;
} loop;

static void run(void *state, size_t calls)
{
    for (loop *l = state; calls--; l->position = (l->position + 1) % STEPS) {
        llama_memory_seq_rm(llama_get_memory(l->context), 0, l->position, -1);
        llama_batch_ext_clear(l->batch);
        const int32_t at = llama_batch_ext_add_token(l->batch, 0, l->token);
        llama_batch_ext_set_pos(l->batch, at, &l->position);
        llama_batch_ext_set_output_logits(l->batch, at, true);
        if (llama_process(l->context, LLAMA_PROCESS_TYPE_DECODE, l->batch))
            die("llama.cpp failed to decode");
        if (l->direct)
            must(lk_llama_sample(l->sampler, l->context, -1, &l->token));
        else
            l->token = llama_sampler_sample(l->sampler, l->context, -1);
    }
}

static void destroy(void *state)
{
    loop *l = state;
    llama_sampler_free(l->sampler);
    llama_batch_ext_free(l->batch);
    llama_free(l->context);
    free(l);
}

static struct llama_sampler *own_chain(const lk_sample_params *p)
{
    struct llama_sampler *chain = llama_sampler_chain_init(llama_sampler_chain_default_params());
    llama_sampler_chain_add(chain, llama_sampler_init_top_k(p->top_k));
    llama_sampler_chain_add(chain, llama_sampler_init_top_p(p->top_p, 1));
    llama_sampler_chain_add(chain, llama_sampler_init_min_p(p->min_p, 1));
    llama_sampler_chain_add(chain, llama_sampler_init_temp(p->temperature));
    llama_sampler_chain_add(chain, llama_sampler_init_dist(1));
    return chain;
}

static void enter(bench_case *c, struct llama_model *model, const lk_sample_params *p, role part,
                  const char *name, bool direct)
{
    struct llama_context_params params = llama_context_default_params();
    params.n_ctx = STEPS;
    params.n_threads = params.n_threads_batch = THREADS;
    loop *l = allocate(1, sizeof *l);
    if (!(l->context = llama_init_from_model(model, params)))
        die("llama.cpp cannot make a context");
    l->batch = llama_batch_ext_init(l->context);
    l->direct = direct;
    if (part == ROLE_PEER)
        l->sampler = own_chain(p);
    else
        must(lk_llama_sampler_create(llama_model_get_vocab(model), p, LK_LLAMA_TEMPERATURE_LAST,
                                     &l->sampler));
    bench_enter(c, (contender){part, name, run, destroy, l, NULL});
}

static struct llama_model *load(const model_shape *shape)
{
    char *path = model_file_write(shape, &format_q4_k_m);
    struct llama_model *model = peer_llama_load(path, true);
    remove(path);
    free(path);
    return model;
}

/* The draws differ, so there is nothing to compare here; the tests compare the kept tokens. */
static void run_case(const bench *b, const model_shape *shape, const char *name, int32_t top_k,
                     float top_p, float min_p)
{
    bench_case c;
    if (!bench_begin(b, &c, "adapter/llama.cpp/%s/%s", shape->name, name))
        return;
    c.turn_seconds = 60e-3;
    lk_sample_params p = LK_SAMPLE_PARAMS_INIT;
    p.temperature = 0.8f;
    p.top_k = top_k;
    p.top_p = top_p;
    p.min_p = min_p;
    struct llama_model *model = load(shape);
    enter(&c, model, &p, ROLE_OURS, "direct", true);
    enter(&c, model, &p, ROLE_OURS, "in a chain", false);
    enter(&c, model, &p, ROLE_PEER, "llama.cpp", false);
    bench_run(b, &c);
    peer_llama_unload(model);
}

/* ---- Many requests ---- */

enum { REQUESTS = 16, SEQUENCES = 4, MAX_PROMPT = 224, LONG_RESULT = 48 };

typedef struct queue {
    struct llama_context *context;
    int32_t ids[REQUESTS][MAX_PROMPT];
    lk_prompt prompts[REQUESTS];
    size_t lengths[REQUESTS]; /* of the results */
    size_t group, first;      /* the requests of one call */
} queue;

static lk_action stop_at_length(void *user, const lk_result *result)
{
    const queue *q = user;
    return result->count < q->lengths[q->first + result->prompt] ? LK_ACTION_CONTINUE
                                                                 : LK_ACTION_STOP;
}

static double time_queue(void *state)
{
    queue *q = state;
    lk_generate_params params = LK_GENERATE_PARAMS_INIT;
    params.on_result = stop_at_length;
    params.user = q;
    params.flags = q->group < REQUESTS ? LK_GENERATE_NO_REUSE : 0;
    const double start = process_seconds();
    lk_decoder *decoder;
    must(lk_llama_decoder(q->context, &decoder));
    for (q->first = 0; q->first < REQUESTS; q->first += q->group) {
        lk_results *results;
        must(lk_generate(decoder, q->prompts + q->first, q->group, &params, &results));
        lk_results_destroy(results);
    }
    lk_decoder_destroy(decoder);
    return process_seconds() - start;
}

static void destroy_queue(void *state)
{
    llama_free(((queue *)state)->context);
    free(state);
}

/* Without a shared prefix, every fourth result is long. */
static queue *make_queue(struct llama_model *model, size_t shared, size_t group)
{
    struct llama_context_params params = llama_context_default_params();
    params.n_ctx = SEQUENCES * (MAX_PROMPT + LONG_RESULT);
    params.n_seq_max = SEQUENCES;
    params.kv_unified = true;
    params.n_threads = params.n_threads_batch = 1;
    queue *q = allocate(1, sizeof *q);
    if (!(q->context = llama_init_from_model(model, params)))
        die("llama.cpp cannot make a context");
    q->group = group;
    uint64_t random = 1;
    for (size_t i = 0; i < REQUESTS; i++) {
        q->prompts[i] = (lk_prompt){sizeof(lk_prompt), q->ids[i],
                                    .count = shared + 8 + random_bits(&random) % 17};
        for (size_t at = 0; at < q->prompts[i].count; at++)
            q->ids[i][at] = (int32_t)(at < shared ? at : random_bits(&random) % 1000);
        q->lengths[i] = shared || i % 4 ? 4 : LONG_RESULT;
    }
    return q;
}

static void run_requests(const bench *b, const char *name, size_t shared)
{
    bench_case c;
    if (!bench_begin(b, &c, "adapter/llama.cpp/%s/requests, %s", model_135m.name, name))
        return;
    c.max_rounds = 3;
    struct llama_model *model = load(&model_135m);
    bench_enter(&c, (contender){ROLE_OURS, "continuous", NULL, destroy_queue,
                                make_queue(model, shared, REQUESTS), time_queue});
    bench_enter(&c, (contender){ROLE_PEER, "fixed groups", NULL, destroy_queue,
                                make_queue(model, shared, SEQUENCES), time_queue});
    bench_run(b, &c);
    peer_llama_unload(model);
}

void bench_llama_adapter(const bench *b)
{
    static const model_shape *const shapes[] = {&model_135m, &model_600m};
    for (size_t i = 0; i < COUNT(shapes); i++) {
        run_case(b, shapes[i], "its defaults", 40, 0.95f, 0.05f);
        run_case(b, shapes[i], "temperature", 0, 1, 0);
        run_case(b, shapes[i], "top-p", 0, 0.95f, 0);
    }
    run_requests(b, "mixed lengths", 0);
    run_requests(b, "shared prefix", 200);
}
