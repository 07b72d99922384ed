/* Turns LK_OP_MATMUL and LK_OP_GATED into launches: packing the inputs, then the matmul. */
#include "backend/cuda/matmul/matmul.cuh"

namespace lk
{
namespace
{

/* What both kinds of op have. The matrices are all NULL for other kinds. */
struct Operands {
    const lk_matrix *matrices[LK_MATMUL_MATRICES];
    lk_memory in, out;
    lk_precision precision;

    static Operands of(const lk_op &op)
    {
        const lk_matmul_op &m = op.matmul;
        if (op.kind == LK_OP_MATMUL)
            return {{m.matrices[0], m.matrices[1], m.matrices[2]}, m.in, m.out, m.precision};
        if (op.kind == LK_OP_GATED)
            return {{op.gated.gate, op.gated.up}, op.gated.in, op.gated.out, op.gated.precision};
        return {};
    }

    /* F32 weights take the f32 kernel at any precision, as tensor cores would round them. */
    bool uses_mma() const
    {
        for (const lk_matrix *matrix : matrices)
            if (matrix && matrix->type == LK_TYPE_F32)
                return false;
        return precision == LK_PRECISION_FAST;
    }
};

/* Completes `p`, which has what is particular to the op's kind. */
void launch(const lk_op &op, Matmul p, const Launch &l)
{
    const Operands operands = Operands::of(op);
    const size_t columns = operands.matrices[0]->columns;
    for (size_t i = 0; i < LK_MATMUL_MATRICES; i++) {
        const Matrix *m = static_cast<const Matrix *>(operands.matrices[i]);
        p.parts[i].first_tile = p.tiles;
        if (!m)
            continue;
        p.parts[i] = {m->data,           m->type, k_tile_size(m->type),
                      (unsigned)m->rows, p.tiles, p.outputs};
        p.tiles += (unsigned)tiles_of(m->rows);
        p.outputs += p.paired && i ? 0 : (unsigned)m->rows;
    }
    p.k_tiles = k_tiles_of(columns);
    p.inputs = l.inputs;
    p.in = l.scratch;
    p.out = address<float>(operands.out);
    p.layout = !operands.uses_mma()     ? Layout::F32
               : prefers_gemm(p, l.gpu) ? Layout::GEMM
                                        : Layout::GEMV;
    if (p.layout != Layout::F32)
        p.scales = (float *)((InputTile<> *)p.in + (size_t)p.n_tiles() * p.k_tiles);
    const MatmulInput in = norm_is_fused(l.previous, &op)
                               ? MatmulInput::of(l.previous->norm)
                               : MatmulInput{address<float>(operands.in), (unsigned)columns};
    if (p.layout == Layout::GEMV && fits_gemv_single(p, in, l.gpu))
        return launch_gemv_single(p, in, l);
    launch_inputs(p, in, l);
    (p.layout == Layout::F32    ? launch_matmul_f32
     : p.layout == Layout::GEMV ? launch_gemv
                                : launch_gemm)(p, l);
}

} // namespace

bool norm_is_fused(const lk_op *op, const lk_op *next)
{
    if (!op || !next || op->kind != LK_OP_NORM)
        return false;
    const Operands operands = Operands::of(*next);
    return operands.matrices[0] && operands.matrices[0]->columns == op->norm.hidden_size &&
           address<float>(operands.in) == address<float>(op->norm.out);
}

size_t matmul_scratch(const lk_op &op, size_t inputs)
{
    const Operands operands = Operands::of(op);
    if (!operands.matrices[0])
        return 0;
    const size_t k_tiles = k_tiles_of(operands.matrices[0]->columns);
    if (!operands.uses_mma())
        return lk_mul(inputs, k_tiles * TILE_K * sizeof(float));
    const size_t n_tiles = lk_div_up(inputs, TILE_N);
    size_t tiles = 0;
    for (const lk_matrix *matrix : operands.matrices)
        tiles += matrix ? tiles_of(matrix->rows) : 0;
    return lk_add(lk_mul(n_tiles, k_tiles * sizeof(InputTile<>) + TILE_N * sizeof(float)),
                  split_sums_size(tiles, n_tiles));
}

void launch_matmul(const lk_op &op, const Launch &l)
{
    Matmul p = {};
    p.bias = address<float>(op.matmul.bias);
    p.accumulate = op.matmul.accumulate;
    launch(op, p, l);
}

void launch_gated(const lk_op &op, const Launch &l)
{
    Matmul p = {};
    p.gated = true;
    p.paired = op.gated.up;
    p.activation = op.gated.activation;
    p.alpha = op.gated.alpha;
    p.clamp = op.gated.clamp;
    launch(op, p, l);
}

} // namespace lk
