/* The array shuffles that engines need around a beam search. */
#include "base/blocks.h"
#include "base/memory.h"

#include <logitkit/beam.h>

static lk_status tile(const void *from, size_t items, size_t size, size_t beams, void *to)
{
    LK_TRY(LK_NEED(from));
    LK_TRY(LK_NEED(to));
    LK_TRY(lk_check_count("beams", beams, LK_MAX_BEAMS));
    if (lk_mul(lk_mul(items, beams), size) > PTRDIFF_MAX)
        return lk_fail(LK_ERR_LIMIT, "the tiled array does not fit in memory");
    for (size_t row = 0; size && row < items * beams; row++)
        memcpy((char *)to + row * size, (const char *)from + row / beams * size, size);
    return LK_OK;
}

lk_status lk_beam_tile(lk_type type, const void *from, size_t items, size_t count, size_t beams,
                       void *to)
{
    if (!lk_type_is_float(type))
        return lk_fail(LK_ERR_ARGUMENT, "the type is %d; expected F32, F16 or BF16", (int)type);
    return tile(from, items, lk_mul(count, lk_float_size(type)), beams, to);
}

lk_status lk_beam_tile_lengths(const int32_t *from, size_t items, size_t beams, int32_t *to)
{
    return tile(from, items, sizeof *from, beams, to);
}

static lk_status check_ids(lk_ids_shape shape, lk_ids_layout layout, const void *ids)
{
    LK_TRY(LK_NEED(ids));
    LK_TRY(lk_check_count("beams", shape.beams, LK_MAX_BEAMS));
    if ((unsigned)layout > LK_IDS_POINTERS)
        return lk_fail(LK_ERR_ARGUMENT, "a layout is %d; expected an lk_ids_layout", (int)layout);
    if (lk_mul(lk_mul(shape.items, shape.beams), lk_max(shape.steps, 1)) >
        PTRDIFF_MAX / sizeof(int32_t))
        return lk_fail(LK_ERR_LIMIT, "the ids do not fit in memory");
    for (size_t item = 0; layout == LK_IDS_POINTERS && item < shape.items; item++)
        if (!((int32_t *const *)ids)[item])
            return lk_fail(LK_ERR_ARGUMENT, "the pointer of item %zu is NULL", item);
    return LK_OK;
}

static int32_t *id_at(lk_ids_shape shape, lk_ids_layout layout, const void *ids, size_t row,
                      size_t step)
{
    if (layout == LK_IDS_POINTERS)
        return ((int32_t *const *)ids)[row / shape.beams] + row % shape.beams * shape.steps + step;
    return (int32_t *)ids + (layout == LK_IDS_STEP_MAJOR ? step * shape.items * shape.beams + row
                                                         : row * shape.steps + step);
}

lk_status lk_beam_convert(lk_ids_shape shape, lk_ids_layout from_layout, const void *from,
                          lk_ids_layout to_layout, void *to)
{
    LK_TRY(check_ids(shape, from_layout, from));
    LK_TRY(check_ids(shape, to_layout, to));
    for (size_t row = 0; row < shape.items * shape.beams; row++)
        for (size_t step = 0; step < shape.steps; step++)
            *id_at(shape, to_layout, to, row, step) = *id_at(shape, from_layout, from, row, step);
    return LK_OK;
}

lk_status lk_beam_trace(lk_ids_shape shape, const int32_t *tokens, const uint32_t *parents,
                        lk_ids_layout layout, void *sequences)
{
    LK_TRY(LK_NEED(tokens));
    LK_TRY(LK_NEED(parents));
    LK_TRY(check_ids(shape, layout, sequences));
    const size_t rows = shape.items * shape.beams;
    for (size_t i = 0; i < shape.steps * rows; i++)
        if (parents[i] / shape.beams != i % rows / shape.beams)
            return lk_fail(LK_ERR_ARGUMENT,
                           "at step %zu, row %zu has the parent %u of another item", i / rows,
                           i % rows, parents[i]);
    for (size_t row = 0; row < rows; row++) {
        for (size_t step = shape.steps, at = row; step--; at = parents[step * rows + at])
            *id_at(shape, layout, sequences, row, step) = tokens[step * rows + at];
    }
    return LK_OK;
}
