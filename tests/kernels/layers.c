#include "harness.h"

void check_activate(run *r)
{
    const size_t count = 16 * (1 + below(r, 16));
    lk_gated_op op = {.activation = (lk_activation)below(r, 3)};
    op.alpha = random_normal(&r->random);
    op.clamp = random_normal(&r->random);
    float *gate = floats(r, count, ldexpf(1, (int)below(r, 9)), 1);
    r->kernels->layers->activate(&op, gate, below(r, 4) ? floats(r, count, 1, 1) : NULL, count);
    record_floats(r, gate, count);
}

void check_narrow(run *r)
{
    const size_t count = 16 * (1 + below(r, 16));
    uint16_t *out = buffer(r, count, sizeof *out);
    r->kernels->layers->narrow(floats(r, count, ldexpf(1, (int)below(r, 46) - 28), 1), count, out);
    for (size_t i = 0; i < count; i++)
        record_floats(r, &(float){lk_half_float(out[i])}, 1);
}

void check_attention(run *r)
{
    const size_t count = 1 + below(r, LK_QUERIES), capacity = 1 + below(r, 40);
    lk_head head = {.type = all_types[below(r, 2)]};
    head.length = 1 + below(r, 70);
    head.width = 16 * (1 + below(r, 10));
    head.data =
        narrowed(r, head.type, floats(r, capacity * head.width, 1, 0), capacity * head.width);
    uint32_t *slots = buffer(r, head.length, sizeof *slots);
    for (size_t i = 0; i < head.length; i++)
        slots[i] = (uint32_t)below(r, capacity);
    head.slots = slots;

    const size_t stride = lk_round_up(head.length, 16);
    float *scores = buffer(r, count * stride, sizeof *scores);
    float *vectors = floats(r, count * head.width, ldexpf(1, (int)below(r, 8) - 4), 0);
    r->kernels->layers->score(&head, vectors, count, scores, stride);
    record_floats(r, scores, count * stride);
    for (size_t q = 0; q < count; q++)
        record_floats(r, &(float){r->kernels->layers->exponentiate(scores + q * stride, stride)},
                      1);
    record_floats(r, scores, count * stride);
    r->kernels->layers->mix(&head, scores, count, stride, vectors);
    record_floats(r, vectors, count * head.width);
}
