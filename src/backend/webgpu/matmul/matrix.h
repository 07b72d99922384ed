/* Weights in the layout that parts/dequantize.wgsl reads.
 *
 * A *unit* is 256 columns of a *tile* of rows, and a tile's units follow each other. A unit is a
 * run of *planes*, each with 16 bytes of every row, so that the loads of neighbouring threads
 * coalesce. Floats fill the planes in their order. Quantised types have:
 *
 * - a header: that of GGUF for Q4_K and Q5_K, the 16 scales for Q6_K, else the 8 groups' scales;
 * - for each group of 32 columns, a plane with the low nibbles of its quants;
 * - for each group, a word for each further bit of a quant. Here and in the nibbles, byte b of the
 *   words holds the columns 4 i + b by rising i, so that a shift and a mask give 4 adjacent quants;
 * - Q6_K: after the planes, a word for each row with its f16 scale. */
#ifndef LK_WEBGPU_MATRIX_H
#define LK_WEBGPU_MATRIX_H

#include "backend/webgpu/runtime/gpu.h"

#define LK_TILE 16

/* A matrix is split by rows into *pieces* that each fit a binding. */
typedef struct lk_gpu_matrix {
    lk_matrix base;
    size_t tile_size;
    size_t piece_rows; /* a power of two, so that the pieces of two matrices nest */
    lk_buffer pieces[];
} lk_gpu_matrix;

static inline size_t lk_piece_rows(const lk_matrix *matrix)
{
    return ((const lk_gpu_matrix *)matrix)->piece_rows;
}

/* The tiles of those rows, which start at a multiple of LK_STRIP and lie in one piece. */
lk_memory lk_matrix_rows(const lk_matrix *matrix, size_t first, size_t count);

lk_status lk_gpu_matrix_create(lk_device *device, lk_type type, size_t rows, size_t columns,
                               lk_matrix **matrix);
void lk_gpu_matrix_destroy(lk_device *device, lk_matrix *matrix);
lk_status lk_gpu_matrix_write(lk_device *device, lk_matrix *matrix, size_t first, size_t count,
                              const void *rows);

#endif
