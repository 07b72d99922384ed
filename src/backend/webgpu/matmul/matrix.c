/* Repacks rows of GGUF blocks into the layout of matrix.h, and uploads them. */
#include "backend/webgpu/matmul/matrix.h"

#define GROUPS (LK_K_BLOCK / LK_GROUP)
#define PLANE_WORDS 4
#define PLANE_SIZE (PLANE_WORDS * sizeof(uint32_t))
#define MAX_PLANES 64
#define BATCH_SIZE ((size_t)4 << 20) /* of the tiles that are packed for one write */

static size_t plane_count(lk_type type)
{
    return lk_type_bits(type) * LK_K_BLOCK / 8 / PLANE_SIZE + !lk_type_is_float(type);
}

static size_t unit_size(lk_type type)
{
    return LK_TILE *
           (plane_count(type) * PLANE_SIZE + (type == LK_TYPE_Q6_K ? sizeof(uint32_t) : 0));
}

static size_t piece_count(const lk_gpu_matrix *m)
{
    return lk_div_up(m->base.rows, m->piece_rows);
}

lk_memory lk_matrix_rows(const lk_matrix *matrix, size_t first, size_t count)
{
    lk_gpu_matrix *m = (lk_gpu_matrix *)matrix;
    return (lk_memory){&m->pieces[first / m->piece_rows],
                       first % m->piece_rows / LK_TILE * m->tile_size,
                       lk_div_up(count, LK_TILE) * m->tile_size};
}

lk_status lk_gpu_matrix_create(lk_device *device, lk_type type, size_t rows, size_t columns,
                               lk_matrix **matrix)
{
    lk_gpu *gpu = lk_gpu_of(device);
    const size_t tile_size = lk_div_up(columns, LK_K_BLOCK) * unit_size(type);
    size_t piece_rows = (size_t)(LK_MAX_GROUPS + 1) / 2 * LK_TILE;
    while (piece_rows > LK_STRIP &&
           lk_div_up(lk_min(piece_rows, rows), LK_TILE) * tile_size > gpu->binding_limit)
        piece_rows /= 2;
    lk_gpu_matrix *m = calloc(1, sizeof *m + lk_div_up(rows, piece_rows) * sizeof *m->pieces);
    if (!m)
        return lk_gpu_no_memory(gpu);
    m->base = (lk_matrix){type, rows, columns, lk_div_up(rows, LK_TILE) * tile_size};
    m->tile_size = tile_size;
    m->piece_rows = piece_rows;
    *matrix = &m->base;

    lk_status status = LK_OK;
    lk_gpu_enter(gpu);
    for (size_t first = 0; first < rows && status == LK_OK; first += piece_rows) {
        const lk_memory piece = lk_matrix_rows(*matrix, first, lk_min(piece_rows, rows - first));
        status = lk_gpu_allocate(gpu, piece.size, piece.buffer);
    }
    return lk_gpu_leave(gpu, status);
}

void lk_gpu_matrix_destroy(lk_device *device, lk_matrix *matrix)
{
    lk_gpu_matrix *m = (lk_gpu_matrix *)matrix;
    (void)device;
    for (size_t i = 0; m && i < piece_count(m); i++)
        lk_gpu_release(&m->pieces[i]);
    free(m);
}

/* One row's share of a unit. Words are little-endian, here as on the device. */
typedef union share {
    uint8_t bytes[MAX_PLANES][PLANE_SIZE];
    uint32_t words[MAX_PLANES * PLANE_WORDS];
} share;

/* Packs `bits` bits of each quant, from bit `first` up, into as many zeroed words. */
static void pack_bits(const lk_group *group, unsigned first, unsigned bits, uint32_t *words)
{
    const uint32_t mask = ((1u << bits) - 1) * 0x01010101u;
    for (size_t i = 0; i < LK_GROUP / 4; i++) {
        uint32_t quad;
        memcpy(&quad, &group->quants[4 * i], sizeof quad);
        words[i * bits / 8] |= (quad >> first & mask) << i * bits % 8;
    }
}

/* `blocks` are the unit's. A Q6_K block has its 16 scales at byte 192, and its f16 at 208. */
static void pack_quants(lk_type type, const uint8_t *blocks, size_t columns, share *to)
{
    const lk_type_info *info = lk_type_find(type);
    const unsigned further = (unsigned)lk_type_bits(type) - 4;
    if (info->block_values == LK_K_BLOCK)
        memcpy(to->bytes[0], blocks + (type == LK_TYPE_Q6_K ? 192 : 0), PLANE_SIZE);
    if (type == LK_TYPE_Q6_K)
        memcpy(to->bytes[plane_count(type)], blocks + 208, sizeof(uint16_t));
    for (size_t j = 0; j < lk_div_up(columns, LK_GROUP); j++) {
        lk_group group;
        lk_group_decode(type, blocks, j, &group);
        if (info->block_values == LK_GROUP)
            memcpy(&to->bytes[0][2 * j], blocks + j * info->block_size, sizeof(uint16_t));
        pack_bits(&group, 0, 4, &to->words[(1 + j) * PLANE_WORDS]);
        pack_bits(&group, 4, further, &to->words[(1 + GROUPS) * PLANE_WORDS + j * further]);
    }
}

static void pack_row(const lk_matrix *m, const uint8_t *from, size_t row, char *tile)
{
    const size_t planes = plane_count(m->type), step = lk_row_size(m->type, LK_K_BLOCK);
    for (size_t first = 0; first < m->columns; first += LK_K_BLOCK, from += step) {
        const size_t columns = lk_min(LK_K_BLOCK, m->columns - first);
        share own;
        memset(&own, 0, lk_min(planes + 1, MAX_PLANES) * PLANE_SIZE);
        if (lk_type_is_float(m->type))
            memcpy(&own, from, lk_row_size(m->type, columns));
        else
            pack_quants(m->type, from, columns, &own);
        char *unit = tile + first / LK_K_BLOCK * unit_size(m->type);
        for (size_t i = 0; i < planes; i++)
            memcpy(unit + (i * LK_TILE + row) * PLANE_SIZE, own.bytes[i], PLANE_SIZE);
        if (m->type == LK_TYPE_Q6_K)
            memcpy(unit + planes * LK_TILE * PLANE_SIZE + row * sizeof(uint32_t), own.bytes[planes],
                   sizeof(uint32_t));
    }
}

lk_status lk_gpu_matrix_write(lk_device *device, lk_matrix *matrix, size_t first, size_t count,
                              const void *rows)
{
    lk_gpu *gpu = lk_gpu_of(device);
    const lk_gpu_matrix *m = (const lk_gpu_matrix *)matrix;
    const size_t row_size = lk_row_size(matrix->type, matrix->columns);
    const size_t most =
        lk_min(lk_round_up(lk_div_up(BATCH_SIZE, m->tile_size) * LK_TILE, LK_STRIP), count);
    char *tiles = calloc(lk_div_up(most, LK_TILE), m->tile_size);
    lk_status status = tiles ? LK_OK : lk_gpu_no_memory(gpu);
    for (size_t done = 0, n; done < count && status == LK_OK; done += n) {
        n = lk_min(lk_min(most, count - done), m->piece_rows - (first + done) % m->piece_rows);
        for (size_t i = 0; i < n; i++)
            pack_row(matrix, (const uint8_t *)rows + (done + i) * row_size, i % LK_TILE,
                     tiles + i / LK_TILE * m->tile_size);
        lk_gpu_enter(gpu);
        status =
            lk_gpu_leave(gpu, lk_gpu_write(gpu, lk_matrix_rows(matrix, first + done, n), tiles));
    }
    free(tiles);
    return status;
}
