/* Runs chains of plans (lists of ops). A chain is launched kernel by kernel until it has recurred
 * often enough with the same numbers of inputs; from then on it runs as a CUDA graph. */
#include "backend/cuda/runtime/backend.cuh"

struct lk_plan {
    lk_op *ops;
    size_t op_count;
    char *scratch;
};

namespace lk
{
namespace
{

void evict(Chain &chain)
{
    if (chain.graph)
        cudaGraphExecDestroy(chain.graph);
    chain = {};
}

/* A capture costs about what a graph saves in ten runs of a small model, so a chain must first
 * prove that it lasts. One that makes a third of all runs, as a lone request's does,
 * surely will. */
bool is_worth_capturing(const Device &d, const Chain &chain)
{
    constexpr size_t DIRECT_LAUNCHES = 16;
    size_t all = 0;
    for (const Chain &other : d.chains)
        all += other.launches;
    return chain.launches >= DIRECT_LAUNCHES || (chain.launches > 1 && 3 * chain.launches >= all);
}

/* The op at `index` of a run's plan. One before the first or after the last is that of the
 * neighbouring run if it has as many inputs, else NULL. */
const lk_op *op_at(const Chain &chain, size_t run, ptrdiff_t index)
{
    const lk_plan_run &own = chain.runs[run];
    if (index >= 0 && (size_t)index < own.plan->op_count)
        return own.plan->ops + index;
    const size_t other = index < 0 ? run - 1 : run + 1;
    if (other >= LK_MAX_CHAIN || chain.runs[other].inputs != own.inputs)
        return nullptr;
    const lk_plan &plan = *chain.runs[other].plan;
    return plan.ops + (index < 0 ? plan.op_count - 1 : 0);
}

void launch_chain(const Device &d, const Chain &chain)
{
    /* In the order of lk_op_kind. */
    static launch_fn *const launchers[LK_OP_KINDS] = {
        launch_embed,   launch_norm,   launch_matmul,  launch_gated, launch_rope_kv, launch_attend,
        launch_reorder, launch_sample, launch_advance, launch_beam,  launch_score};
    for (size_t run = 0; run < LK_MAX_CHAIN && chain.runs[run].plan; run++) {
        const lk_plan &plan = *chain.runs[run].plan;
        for (ptrdiff_t i = 0; (size_t)i < plan.op_count; i++)
            launchers[plan.ops[i].kind](plan.ops[i], {d.stream, (unsigned)chain.runs[run].inputs,
                                                      plan.scratch, d.gpu, op_at(chain, run, i - 1),
                                                      op_at(chain, run, i + 1)});
    }
}

/* If this fails, as it may on a full GPU, the chain goes on without a graph. */
void capture(const Device &d, Chain &chain)
{
    cudaGraph_t graph;
    chain.was_captured = true;
    if (cudaStreamBeginCapture(d.stream, cudaStreamCaptureModeThreadLocal) != cudaSuccess)
        return;
    launch_chain(d, chain);
    const cudaError_t launched = cudaGetLastError();
    if (cudaStreamEndCapture(d.stream, &graph) != cudaSuccess)
        return;
    if (launched != cudaSuccess ||
        cudaGraphInstantiateWithFlags(&chain.graph, graph, 0) != cudaSuccess)
        chain.graph = nullptr;
    cudaGraphDestroy(graph);
}

/* Moves the chain to the front of the cache. A new one replaces the least recently used. */
Chain &look_up(Device &d, const lk_plan_run *runs, size_t count)
{
    Chain wanted = {};
    std::copy_n(runs, count, wanted.runs);
    Chain *const end = std::end(d.chains), *found = std::find(d.chains, end, wanted);
    if (found == end) {
        found = std::find(d.chains, end - 1, Chain{});
        evict(*found);
        *found = wanted;
    }
    std::rotate(d.chains, found, found + 1);
    return d.chains[0];
}

} // namespace

size_t scratch_of(const lk_op &op, size_t inputs, const Gpu &gpu)
{
    if (op.kind == LK_OP_SAMPLE || op.kind == LK_OP_BEAM)
        return cluster_count(inputs, gpu) *
               row_scratch_size(op.kind == LK_OP_BEAM ? op.beam.vocab : op.sample.vocab);
    if (op.kind == LK_OP_REORDER) /* a copy of the slots */
        return lk_mul(inputs, op.reorder.table.stride * sizeof(uint32_t));
    return lk_max(matmul_scratch(op, inputs), attention_scratch(op, inputs, gpu));
}

void plan_destroy(lk_device *device, lk_plan *plan)
{
    if (!plan)
        return;
    Device &d = of(device);
    const DeviceLock lock(d);
    d.release(plan->scratch); /* which waits for the graphs */
    for (Chain &chain : d.chains)
        for (const lk_plan_run &run : chain.runs)
            if (run.plan == plan)
                evict(chain);
    free(plan->ops);
    delete plan;
}

lk_status plan_create(lk_device *device, const lk_op *ops, size_t op_count, size_t max_inputs,
                      lk_plan **out)
{
    Device &d = of(device);
    const DeviceLock lock(d);
    lk_plan *plan = *out = new (std::nothrow) lk_plan();
    if (!plan || !(plan->ops = (lk_op *)malloc(op_count * sizeof *ops)))
        return d.out_of_memory();
    memcpy(plan->ops, ops, op_count * sizeof *ops);
    plan->op_count = op_count;
    size_t scratch = 0;
    for (size_t i = 0; i < op_count; i++)
        scratch = lk_max(scratch, scratch_of(ops[i], max_inputs, d.gpu));
    return d.allocate(scratch, &plan->scratch);
}

lk_status plans_run(lk_device *device, const lk_plan_run *runs, size_t count)
{
    Device &d = of(device);
    const DeviceLock lock(d);
    Chain &chain = look_up(d, runs, count);
    d.flush();
    if (chain.graph)
        cudaGraphLaunch(chain.graph, d.stream);
    else
        launch_chain(d, chain);
    LK_TRY(d.check(cudaGetLastError(), "running"));
    chain.launches++;
    if (!chain.was_captured && is_worth_capturing(d, chain))
        capture(d, chain); /* while the GPU works on this run */
    return LK_OK;
}

} // namespace lk
