/* RMSNorm, which comes before a layer's matmuls. */
#include "backend/cpu/runtime/backend.h"
#include "backend/cpu/simd/math_scalar.h"

void lk_rms_norm(const float *in, const float *weight, size_t width, float epsilon, float scale,
                 float *out)
{
    float parts[16] = {0};
    const size_t whole = width / 16 * 16;
    for (size_t first = 0; first < whole; first += 16)
        for (size_t i = 0; i < 16; i++)
            parts[i] += in[first + i] * in[first + i];
    float sum = lk_sum16(parts);
    for (size_t i = whole; i < width; i++)
        sum += in[i] * in[i];

    const float factor = scale / sqrtf(sum / (float)width + epsilon);
    for (size_t i = 0; i < width; i++)
        out[i] = in[i] * factor * weight[i];
}

void lk_cpu_norm(const lk_op *op, const lk_job *job)
{
    const lk_norm_op *norm = &op->norm;
    const float *in = lk_address(norm->in);
    float *out = lk_address(norm->out);
    const lk_share share = lk_worker_share(job->worker, job->inputs);
    for (size_t i = share.first; i < share.end; i++)
        lk_rms_norm(in + i * norm->hidden_size, lk_address(norm->weight), norm->hidden_size,
                    norm->epsilon, norm->scale, out + i * norm->hidden_size);
}
