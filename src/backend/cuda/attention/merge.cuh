/* Merges the partial results of the KV splits into attention's output. A block that takes all
 * splits does so in its registers. Where blocks share them out, as in flash-decoding, they leave
 * their results in scratch for a second kernel. Both call Softmax::merge() from split 0 up, so the
 * choice changes no bit. */
#ifndef LK_CUDA_ATTENTION_MERGE_CUH
#define LK_CUDA_ATTENTION_MERGE_CUH

#include "backend/cuda/attention/partial_softmax.cuh"

namespace lk::attention
{
namespace
{

/* Scratch holds [inputs][query_heads] of these. */
template <unsigned WIDTH> struct alignas(16) Partials {
    Softmax states[SPLITS];
    float sums[SPLITS][WIDTH];

    static __device__ Partials &of(char *scratch, const Attention &job, size_t input, size_t head)
    {
        return ((Partials *)scratch)[input * job.query_heads + head];
    }
};

/* For a block that shares the splits with others. */
template <class Tiles> class ScratchMerge
{
    Partials<Tiles::WIDTH> *partials[2]; /* NULL for a row past the last query */

  public:
    static constexpr bool SHARES_SPLITS = true;

    __device__ ScratchMerge(const Attention &job, const Work &work, char *scratch)
    {
        for (unsigned r = 0; r < 2; r++) {
            const unsigned query = Partial<Tiles>::query(r);
            partials[r] =
                query < work.queries()
                    ? &Partials<Tiles::WIDTH>::of(scratch, job, work.input(query), work.head(query))
                    : nullptr;
        }
    }

    __device__ void add(unsigned split, Partial<Tiles> &partial) const
    {
#pragma unroll
        for (unsigned r = 0; r < 2; r++) {
            if (!partials[r])
                continue;
            if (Tiles::warp_in_band() == 0 && fragment_column() == 0)
                partials[r]->states[split] = partial.states[r];
            partial.each(r, [&](unsigned column, const float *sums) {
                *(float2 *)&partials[r]->sums[split][column] = {sums[0], sums[1]};
            });
        }
    }

    __device__ void finish() const
    {
    }
};

/* The second kernel of ScratchMerge. The grid is query heads by inputs, and a thread takes a
 * column. */
template <unsigned WIDTH>
__global__ __launch_bounds__(WIDTH) void merge_splits(const __grid_constant__ Attention job,
                                                      char *scratch)
{
    launch_dependents();
    unsigned splits = splits_of(job.length(job.cache.cursor(blockIdx.y)));
    const auto &partials = Partials<WIDTH>::of(scratch, job, blockIdx.y, blockIdx.x);
    float *out = job.result(blockIdx.y, blockIdx.x);
    pin_registers(splits);
    wait_for_dependencies();
    Softmax states[SPLITS], total;
    float sums[SPLITS] = {}, sum = 0;
#pragma unroll
    for (unsigned split = 0; split < SPLITS; split++) /* all loads are in flight at once */
        if (split < splits)
            states[split] = partials.states[split], sums[split] = partials.sums[split][threadIdx.x];
#pragma unroll
    for (unsigned split = 0; split < SPLITS; split++)
        sum = total.merge(states[split])(sum, sums[split]);
    if (threadIdx.x < job.cache.head_size)
        out[threadIdx.x] = total.normalize(sum);
}

/* For a block that takes all splits. */
template <class Tiles> class LocalMerge
{
    const Attention &job;
    const Work &work;
    Partial<Tiles> total;

  public:
    static constexpr bool SHARES_SPLITS = false;

    __device__ LocalMerge(const Attention &job, const Work &work, char *) : job(job), work(work)
    {
    }

    __device__ void add(unsigned, Partial<Tiles> &partial)
    {
#pragma unroll
        for (unsigned r = 0; r < 2; r++) {
            const Softmax::Rescale rescale = total.states[r].merge(partial.states[r]);
            total.each(r, partial, [&](unsigned, float *sums, const float *more) {
                for (unsigned c = 0; c < 2; c++)
                    sums[c] = rescale(sums[c], more[c]);
            });
        }
    }

    __device__ void finish()
    {
        const unsigned size = job.cache.head_size;
#pragma unroll
        for (unsigned r = 0; r < 2; r++) {
            const unsigned query = total.query(r);
            if (query >= work.queries())
                continue;
            float *out = job.result(work.input(query), work.head(query));
            const Softmax state = total.states[r];
            total.each(r, [&](unsigned column, const float *sums) {
                const float2 pair = {state.normalize(sums[0]), state.normalize(sums[1])};
                if (Tiles::ALIGNED && column < size)
                    *(float2 *)(out + column) = pair;
                for (unsigned c = 0; c < 2 && !Tiles::ALIGNED; c++)
                    if (column + c < size)
                        out[column + c] = c ? pair.y : pair.x;
            });
        }
    }
};

} // namespace
} // namespace lk::attention

#endif
