/* Repacks GGUF rows into the layout of matrix.cuh on the host; and the embedding lookup. */
#include "backend/cuda/matmul/matrix.cuh"

namespace lk
{
namespace
{

/* Where one row goes in a zeroed k-tile. */
struct PackedRow {
    char *k_tile;
    unsigned row;

    unsigned side() const
    {
        return row / 8;
    }

    uint32_t &word(unsigned t, unsigned i) const
    {
        return *(uint32_t *)(k_tile + word_offset(row % 8 * 4 + t, i));
    }
};

void pack_floats(lk_type type, const char *values, unsigned columns, PackedRow to)
{
    for (unsigned i = 0; i < columns; i++) {
        const unsigned step = i / STEP_K, t = i / 4 % 4, column = i % 4;
        if (type == LK_TYPE_F32)
            memcpy(&to.word(t, 8 * step + 4 * to.side() + column), values + 4 * i, 4);
        else
            memcpy((char *)&to.word(t, 4 * step + column % 2 * 2 + to.side()) + column / 2 * 2,
                   values + 2 * i, 2);
    }
}

void pack_step(unsigned bits, const uint8_t *quants, unsigned step, PackedRow to)
{
    uint32_t words[4];
    memcpy(words, quants, sizeof words);
    for (unsigned t = 0; t < 4; t++) {
        if (bits == 8)
            to.word(t, 2 * step + to.side()) = words[t];
        else
            to.word(t, step) |= (words[t] & 0x0f0f0f0f) << 4 * to.side();
    }
    for (unsigned p = 0; p < 2 && (bits == 5 || bits == 6); p++) {
        const unsigned at = high_bit(bits - 4, step, p) + 4 * to.side();
        for (unsigned t = 0; t < 4; t++)
            to.word(t, at / 32) |= (words[t] >> (8 * p + 4) & 0x00030003) << at % 32;
    }
}

void pack_blocks(lk_type type, const char *blocks, unsigned columns, PackedRow to)
{
    const lk_type_info &info = *lk_type_find(type);
    char *header = to.k_tile + header_offset(type, to.row);
    for (unsigned g = 0; g * LK_GROUP < columns; g++) {
        lk_group group;
        lk_group_decode(type, blocks, g, &group);
        for (unsigned half = 0; half < 2; half++)
            pack_step((unsigned)lk_type_bits(type), group.quants + half * STEP_K, 2 * g + half, to);
        if (info.block_values == LK_GROUP)
            memcpy(header + 2 * g, blocks + g * info.block_size, 2);
    }
    if (has_mins(type))
        memcpy(header, blocks, HEADER_SIZE);
    if (type == LK_TYPE_Q6_K) {
        const char *d = blocks + info.block_size - 2;
        memcpy(header, d - HEADER_SIZE, HEADER_SIZE);
        memcpy(to.k_tile + header_offset(type, TILE_M) + 2 * to.row, d, 2);
    }
}

size_t packed_size(lk_type type, size_t rows, size_t columns)
{
    return lk_mul(lk_div_up(rows, TILE_M), (size_t)k_tiles_of(columns) * k_tile_size(type));
}

void pack(const Matrix &m, const char *rows, size_t count, char *tiles)
{
    const size_t row_size = lk_row_size(m.type, m.columns);
    const size_t part_size = lk_row_size(m.type, TILE_K), k_tiles = k_tiles_of(m.columns);
    memset(tiles, 0, packed_size(m.type, count, m.columns));
    for (size_t row = 0; row < count; row++)
        for (size_t kt = 0; kt < k_tiles; kt++)
            (lk_type_is_float(m.type) ? pack_floats : pack_blocks)(
                m.type, rows + row * row_size + kt * part_size,
                (unsigned)lk_min(TILE_K, m.columns - kt * TILE_K),
                {tiles + (row / TILE_M * k_tiles + kt) * k_tile_size(m.type),
                 (unsigned)(row % TILE_M)});
}

/* A block dequantises a token's row. Four threads take a k-tile, as the row's four lanes would. */
__global__ void embed(Matrix m, unsigned k_tiles, const int32_t *tokens, float *out)
{
    launch_dependents();
    wait_for_dependencies();
    const unsigned token = (unsigned)tokens[blockIdx.x], t = threadIdx.x % 4;
    out += blockIdx.x * m.columns;
    for (unsigned kt = threadIdx.x / 4; kt < k_tiles; kt += blockDim.x / 4) {
        const char *data = m.data + ((size_t)token / TILE_M * k_tiles + kt) * k_tile_size(m.type);
        float weights[4 * STEPS];
        with_type(m.type, [&](auto tag) {
            KTile<tag.value> k_tile(data, token % 8 * 4 + t);
#pragma unroll
            for (unsigned step = 0; step < STEPS; step++) {
                k_tile.load(step);
#pragma unroll
                for (unsigned i = 0; i < 4; i++)
                    weights[4 * step + i] =
                        token / 8 % 2 ? k_tile.weight(step, 1, i) : k_tile.weight(step, 0, i);
            }
        });
#pragma unroll
        for (unsigned i = 0; i < 4 * STEPS; i++) {
            const unsigned column = kt * TILE_K + i / 4 * STEP_K + 4 * t + i % 4;
            if (column < m.columns)
                out[column] = weights[i];
        }
    }
}

} // namespace

void matrix_destroy(lk_device *device, lk_matrix *base)
{
    const DeviceLock lock(of(device));
    Matrix *matrix = static_cast<Matrix *>(base);
    if (matrix)
        of(device).release(matrix->data);
    delete matrix;
}

lk_status matrix_create(lk_device *device, lk_type type, size_t rows, size_t columns,
                        lk_matrix **out)
{
    const DeviceLock lock(of(device));
    const size_t size = packed_size(type, tiles_of(rows) * TILE_M, columns);
    Matrix *matrix = new (std::nothrow) Matrix{{type, rows, columns, size}, nullptr};
    *out = matrix;
    return matrix ? of(device).allocate(size, &matrix->data) : of(device).out_of_memory();
}

lk_status matrix_write(lk_device *device, lk_matrix *base, size_t first, size_t count,
                       const void *rows)
{
    static_assert(LK_STRIP % TILE_M == 0, "threads write whole tiles");
    const Matrix &m = *static_cast<Matrix *>(base);
    char *strip = (char *)malloc(packed_size(m.type, LK_STRIP, m.columns));
    lk_status status = strip ? LK_OK : of(device).out_of_memory();
    for (size_t done = 0; done < count && status == LK_OK; done += LK_STRIP) {
        const size_t taken = lk_min(LK_STRIP, count - done);
        pack(m, (const char *)rows + done * lk_row_size(m.type, m.columns), taken, strip);
        const DeviceLock lock(of(device));
        status = of(device).upload(m.data + packed_size(m.type, first + done, m.columns), strip,
                                   packed_size(m.type, taken, m.columns));
    }
    free(strip);
    return status;
}

void launch_embed(const lk_op &op, const Launch &l)
{
    const Matrix &m = *static_cast<const Matrix *>(op.embed.matrix);
    enqueue(embed, {l.inputs, 2 * WARP}, l, m, k_tiles_of(m.columns),
            address<int32_t>(op.embed.tokens), address<float>(op.embed.out));
}

} // namespace lk
