/* Multi-stage pipelines of asynchronous copies from global to shared memory: TMA bulk copies on
 * Hopper, else cp.async. Stages are filled and consumed in a circle, and an mbarrier for each tells
 * when its bytes have arrived. All lanes of a warp make every call. */
#ifndef LK_CUDA_RUNTIME_COPY_PIPELINE_CUH
#define LK_CUDA_RUNTIME_COPY_PIPELINE_CUH

#include "backend/cuda/runtime/backend.cuh"

namespace lk
{

/* The warp's index. The shuffle shows the compiler that all lanes agree, so it keeps the index and
 * what follows from it in uniform registers. */
__device__ inline unsigned uniform_warp()
{
    return __shfl_sync(ALL_LANES, threadIdx.x / WARP, 0);
}

/* Adds a warp's copy to the phase of a barrier. Addresses and sizes are multiples of 16. */
__device__ inline void copy_async(bool bulk, Mbarrier &barrier, char *to, const void *from,
                                  unsigned size, Reads reads = Reads::AGAIN)
{
    if (!bulk) {
#pragma unroll 1
        for (unsigned i = 16 * (threadIdx.x % WARP); i < size; i += 16 * WARP)
            cp_async(to + i, (const char *)from + i);
    } else if (elect_one()) {
        barrier.expect_tx(size);
        barrier.cp_async_bulk(to, from, size, reads);
    }
}

/* The phase ends when the copies have arrived. It takes one arrival if `bulk`, else a warp's. */
__device__ inline void commit_copies(bool bulk, Mbarrier &barrier)
{
    if (!bulk)
        barrier.arrive_after_copies();
    else if (elect_one())
        barrier.arrive();
}

/* A place in a circle of stages. */
struct StageCursor {
    unsigned stage = 0, parity = 0;

    __device__ void advance(unsigned stages)
    {
        if (++stage == stages)
            stage = 0, parity ^= 1;
    }
};

/* For a stage that one warp fills and others read. The first calls acquire() and copies; the others
 * wait(), read and release(). */
struct StageBarriers {
    Mbarrier filled, released;

    /* Two threads call this, with `which` of 0 and 1, as each Mbarrier::init() costs a fence. */
    __device__ void init(unsigned which, bool bulk, unsigned readers)
    {
        (which ? released : filled).init(which ? readers : bulk ? 1 : WARP);
    }

    __device__ void acquire(StageCursor at)
    {
        released.wait(at.parity ^ 1); /* a new barrier counts as having ended a phase of parity 1 */
    }

    __device__ void wait(StageCursor at)
    {
        filled.wait(at.parity);
    }

    __device__ void release()
    {
        __syncwarp();
        if (threadIdx.x % WARP == 0)
            released.arrive();
    }
};

/* Shared memory starts with the barriers. The stages follow, as [stages][warps][stage_size]. */
struct PipelineShape {
    unsigned stages, stage_size;
    bool bulk;

    static constexpr unsigned BARRIERS = 64, BARRIERS_SIZE = BARRIERS * sizeof(Mbarrier);

    __host__ __device__ unsigned size(unsigned warps) const
    {
        return BARRIERS_SIZE + stages * warps * stage_size;
    }
};

/* A pipeline that a warp fills for itself, with weights. */
class CopyPipeline
{
    const PipelineShape shape;
    const unsigned warps, warp = uniform_warp();
    StageCursor producing, consuming;

    __device__ char *data(unsigned stage) const
    {
        return dynamic_shared() + PipelineShape::BARRIERS_SIZE +
               (stage * warps + warp) * shape.stage_size;
    }

    __device__ Mbarrier &barrier(unsigned stage) const
    {
        return ((Mbarrier *)dynamic_shared())[stage * warps + warp];
    }

  public:
    __device__ CopyPipeline(PipelineShape given, unsigned warps) : shape(given), warps(warps)
    {
        if (threadIdx.x % WARP < shape.stages)
            barrier(threadIdx.x % WARP).init(shape.bulk ? 1 : WARP);
        __syncwarp();
    }

    /* Fills the next stage, which no thread may still be reading. */
    __device__ void fill(const void *from, unsigned size)
    {
        copy_async(shape.bulk, barrier(producing.stage), data(producing.stage), from, size,
                   Reads::ONCE);
        commit_copies(shape.bulk, barrier(producing.stage));
        producing.advance(shape.stages);
    }

    /* Waits for the oldest stage, and returns its data. */
    __device__ const char *wait()
    {
        barrier(consuming.stage).wait(consuming.parity);
        const char *stage = data(consuming.stage);
        consuming.advance(shape.stages);
        return stage;
    }
};

} // namespace lk

#endif
