/* Defines the table MATMUL from the including file's quantize(), activate(), matmul() and
 * read_row(), with a copy of the last two specialised for each weight type. */
#include "backend/cpu/matmul/panel.h"

#define DEFINE_MATMUL(name, type, is_i8)                                                 \
    static void name(const void *strip, size_t columns, const void *tiles, size_t count, \
                     float *out)                                                         \
    {                                                                                    \
        matmul(type, is_i8, strip, columns, tiles, count, out);                          \
    }

#define DEFINE_F32(T)                                                              \
    DEFINE_MATMUL(f32_##T, LK_TYPE_##T, 0)                                         \
    static void row_##T(const void *strip, size_t columns, size_t row, float *out) \
    {                                                                              \
        read_row(LK_TYPE_##T, strip, columns, row, out);                           \
    }

#define DEFINE_I8(T) DEFINE_MATMUL(i8_##T, LK_TYPE_##T, 1)
#define FLOAT_ENTRY(T) [LK_TYPE_##T] = {f32_##T, NULL, row_##T},
#define BLOCK_ENTRY(T) [LK_TYPE_##T] = {f32_##T, i8_##T, row_##T},

LK_FLOAT_TYPES(DEFINE_F32)
LK_BLOCK_TYPES(DEFINE_F32)
LK_BLOCK_TYPES(DEFINE_I8)

const lk_matmul_kernels MATMUL = {
    PANEL_ROWS, quantize, {LK_FLOAT_TYPES(FLOAT_ENTRY) LK_BLOCK_TYPES(BLOCK_ENTRY)}, activate};
