/* The launchers of the kernels on rows of logits, for plans, engines' streams and staged rows. */
#ifndef LK_CUDA_SAMPLING_JOBS_CUH
#define LK_CUDA_SAMPLING_JOBS_CUH

#include "backend/cuda/runtime/backend.cuh"

namespace lk
{

/* lk_batch with device pointers. A null `sequences` means that there is no batch. */
struct Batch {
    lk_sequence *sequences;
    int32_t *words;
    const uint32_t *masks;
    lk_step_result *step_results;

    static Batch of(const lk_batch &b)
    {
        return {address<lk_sequence>(b.sequences), address<int32_t>(b.words),
                address<uint32_t>(b.masks), address<lk_step_result>(b.step_results)};
    }

    __device__ const uint32_t *mask(size_t input, size_t vocab) const
    {
        return masks + input * LK_MASK_WORDS(vocab);
    }
};

inline lk_logits logits_of(lk_memory memory, size_t vocab, const Launch &l)
{
    lk_logits logits = LK_LOGITS_INIT;
    logits.data = address<float>(memory);
    logits.rows = l.inputs;
    logits.vocab = logits.stride = vocab;
    return logits;
}

/* Advances the pointers so that `row` is the first. Returns whether its mask mode is valid. */
__device__ inline bool select_row(lk_logits &l, size_t row)
{
    l.mask_mode = lk_row_mask_mode(&l, row);
    l.data = (const char *)l.data + row * l.stride * lk_float_size(l.type);
    l.ids = l.ids ? l.ids + row * l.stride : nullptr;
    l.bias = l.bias ? l.bias + row * l.bias_stride : nullptr;
    l.masks = l.masks ? l.masks + row * l.mask_stride : nullptr;
    return (unsigned)l.mask_mode <= LK_MASK_ALLOW;
}

template <class T> __device__ void put(T *array, size_t index, std::common_type_t<T> value)
{
    if (array)
        array[index] = value;
}

/* The grid and cluster size for those rows. Each cluster needs row_scratch_size() of scratch. */
Shape row_shape(const lk_logits &logits, const Gpu &gpu);

/* `repeated_id` is optional, for a lone row. It gets the highest id that is listed twice, or -1. */
void launch_sample(const lk_sample_job &given, int32_t *repeated_id, const Launch &l);
void launch_verify(const lk_verify_job &job, const Launch &l);
void launch_topk(const lk_topk_job &job, int32_t *repeated_id, const Launch &l);
void launch_beam_step(const lk_beam_job &given, const Launch &l);
/* Ranks the beam candidates of the first row alone, and selects nothing. */
void launch_candidates(const lk_logits &logits, const lk_sample_params &params,
                       const lk_search_rules &rules, lk_candidates *candidates, const Launch &l);

void launch_move_ids(const lk_ids_job &job, const Launch &l);
void launch_tile(const void *from, size_t items, size_t size, size_t beams, void *to,
                 const Launch &l);

} // namespace lk

#endif
