#include "harness.h"

void check_to_f16(run *r)
{
    const size_t count = 16 * (1 + below(r, 16));
    uint16_t *out = buffer(r, count, sizeof *out);
    r->kernels->attention->to_f16(floats(r, count, ldexpf(1, (int)below(r, 46) - 28), 1), count,
                                  out);
    for (size_t i = 0; i < count; i++)
        record_floats(r, &(float){lk_half_float(out[i])}, 1);
}

void check_attention(run *r)
{
    const size_t count = 1 + below(r, below(r, 8) ? 14 : LK_QUERIES);
    const size_t capacity = 1 + below(r, 40);
    lk_kv_head head = {.type = all_types[below(r, 2)]};
    head.length = 1 + below(r, count < 8 && !below(r, 8) ? LK_KEY_BLOCK : 70);
    head.width = 16 * (1 + below(r, 10));
    head.data =
        narrowed(r, head.type, floats(r, capacity * head.width, 1, 0), capacity * head.width);
    uint32_t *slots = buffer(r, head.length, sizeof *slots);
    for (size_t i = 0; i < head.length; i++)
        slots[i] = (uint32_t)below(r, capacity);
    head.slots = slots;

    const lk_attention_kernels *kernels = r->kernels->attention;
    const size_t padded = lk_round_up(head.length, 16);
    float *qk = buffer(r, count * LK_QK_STRIDE, sizeof *qk);
    float *vectors = floats(r, count * head.width, ldexpf(1, (int)below(r, 8) - 4), 0);
    kernels->dot_keys(&head, vectors, count, qk, buffer(r, LK_KEY_TILE * head.width, sizeof *qk));
    for (float *row = qk; row < qk + count * LK_QK_STRIDE; row += LK_QK_STRIDE) {
        record_floats(r, row, head.length);
        for (size_t i = head.length; i < padded; i++)
            row[i] = -INFINITY;
        float top = below(r, 2) ? -INFINITY : 10 * random_normal(&r->random);
        const float sum = kernels->exponentiate(row, padded, &top);
        record_floats(r, (float[]){top, sum}, 2);
        record_floats(r, row, padded);
    }
    kernels->sum_values(&head, qk, count, vectors);
    record_floats(r, vectors, count * head.width);
}
