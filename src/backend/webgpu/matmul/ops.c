/* Dispatches for the embedding, RMSNorm and matmul ops. Each `job` is the `Job` of its shader. */
#include "backend/webgpu/runtime/ops.h"
#include "backend/webgpu/matmul/matrix.h"

/* The least inputs for which the GEMM beats the GEMV. With few tiles it leaves much of a GPU idle.
 */
#define FULL_GRID 100
#define GEMM_INPUTS 25
#define GEMM_INPUTS_IF_NARROW 65

void lk_add_embed(lk_plan *plan, const lk_op *general)
{
    const lk_embed_op *op = &general->embed;
    const lk_matrix *m = op->matrix;
    for (size_t first = 0; first < m->rows; first += lk_piece_rows(m)) {
        const size_t rows = lk_min(lk_piece_rows(m), m->rows - first);
        const uint32_t job[] = {0, (uint32_t)m->columns, (uint32_t)first, (uint32_t)rows};
        const lk_operand operands[] = {{"weights", lk_matrix_rows(m, first, rows)},
                                       {"tokens", op->tokens},
                                       {"out", op->out},
                                       {0}};
        lk_plan_add(plan, &(lk_launch){"embed", {m->type}, operands, LK_JOB(job)});
    }
}

/* A matmul or gated op, as the shaders see both. */
typedef struct product {
    const lk_matrix *matrices[LK_MATMUL_MATRICES];
    size_t count, columns;
    int paired; /* the two matrices are gate and up */
    lk_precision precision;
    lk_matmul_job job;
    lk_memory in, bias, out;
} product;

/* Any other op has no matrices. */
static product product_of(const lk_op *general)
{
    if (general->kind == LK_OP_GATED) {
        const lk_gated_op *op = &general->gated;
        return (product){{op->gate, op->up},
                         op->up ? 2 : 1,
                         op->gate->columns,
                         op->up != NULL,
                         op->precision,
                         {.out_stride = (uint32_t)op->gate->rows,
                          .activation = op->activation,
                          .alpha = op->alpha,
                          .limit = op->clamp <= FLT_MAX ? op->clamp : 0},
                         op->in,
                         .out = op->out};
    }
    if (general->kind != LK_OP_MATMUL)
        return (product){0};
    const lk_matmul_op *op = &general->matmul;
    product p = {.columns = op->matrices[0]->columns,
                 .precision = op->precision,
                 .job = {.has_bias = op->bias.buffer != NULL,
                         .accumulates = op->accumulate != 0,
                         .activation = LK_NO_ACTIVATION},
                 op->in,
                 op->bias,
                 op->out};
    for (; p.count < LK_MATMUL_MATRICES && op->matrices[p.count]; p.count++) {
        p.matrices[p.count] = op->matrices[p.count];
        p.job.out_stride += (uint32_t)op->matrices[p.count]->rows;
    }
    return p;
}

static int is_int8(const product *p)
{
    int all_quantized = p->count != 0;
    for (size_t i = 0; i < p->count; i++)
        all_quantized &= !lk_type_is_float(p->matrices[i]->type);
    return all_quantized && p->precision == LK_PRECISION_FAST;
}

static lk_memory rounded_memory(lk_plan *plan, size_t columns)
{
    return lk_plan_scratch(plan, &plan->rounded, plan->max_inputs,
                           lk_div_up(columns, LK_SPAN) * LK_SPAN_SIZE);
}

lk_memory lk_rounded_output(lk_plan *plan, lk_memory out, size_t columns)
{
    const product next = plan->next ? product_of(plan->next) : (product){0};
    plan->is_rounded = is_int8(&next) && next.in.buffer == out.buffer && next.columns == columns;
    return plan->is_rounded ? rounded_memory(plan, columns) : (lk_memory){0};
}

void lk_add_norm(lk_plan *plan, const lk_op *general)
{
    const lk_norm_op *op = &general->norm;
    const lk_memory rounded = lk_rounded_output(plan, op->out, op->hidden_size);
    const uint32_t job[] = {0, (uint32_t)op->hidden_size, lk_float_bits(op->epsilon),
                            lk_float_bits(op->scale), rounded.buffer != NULL};
    const lk_operand operands[] = {{"inputs", op->in},
                                   {"weight", op->weight},
                                   {"out", op->out},
                                   {"int8_inputs", rounded},
                                   {0}};
    lk_plan_add(plan, &(lk_launch){"norm", .operands = operands, LK_JOB(job),
                                   .groups_y = lk_div_up(op->hidden_size, LK_QUAD_COLUMNS)});
}

static void add_round(lk_plan *plan, lk_memory in, size_t columns)
{
    const uint32_t job[] = {0, (uint32_t)columns};
    const lk_operand operands[] = {
        {"inputs", in}, {"int8_inputs", rounded_memory(plan, columns)}, {0}};
    lk_plan_add(plan, &(lk_launch){"round", .operands = operands, LK_JOB(job),
                                   .groups_y = lk_div_up(columns, LK_QUAD_COLUMNS)});
}

/* Multiplies by up to `most` rows of each of `count` matrices, from row `first` on. */
static void add_stack(lk_plan *plan, const product *p, const lk_matrix *const *matrices,
                      size_t count, size_t first, size_t most)
{
    const size_t gemm_rows = p->paired ? LK_GEMM_TILE / 2 : LK_GEMM_TILE;
    lk_operand operands[] = {{.name = "weights"},
                             {.name = "second_weights"},
                             {.name = "third_weights"},
                             {"inputs", p->in},
                             {"int8_inputs", plan->rounded},
                             {"bias", p->bias},
                             {"out", p->out},
                             {0}};
    lk_matmul_job job = p->job;
    uint32_t *const rows[] = {&job.rows, &job.second_rows, &job.third_rows};
    job.columns = (uint32_t)p->columns;
    job.first_output += (uint32_t)first;
    lk_launch gemv = {
        "matmul",
        {LK_NO_MATRIX, LK_NO_MATRIX, LK_NO_MATRIX, (uint32_t)p->paired, p->columns % LK_GROUP == 0},
        operands,
        LK_JOB(job),
        .inputs_per_group = LK_GEMV_INPUTS};
    size_t gemm_tiles = 0;
    for (size_t i = 0; i < count; i++) {
        *rows[i] = (uint32_t)lk_min(most, matrices[i]->rows - first);
        operands[i].memory = lk_matrix_rows(matrices[i], first, *rows[i]);
        gemv.constants[i] = matrices[i]->type;
        if (!i || !p->paired) {
            gemv.groups_y += lk_div_up(*rows[i], LK_TILE);
            gemm_tiles += lk_div_up(*rows[i], gemm_rows);
        }
    }
    if (is_int8(p)) {
        lk_launch gemm = gemv;
        gemm.shader = "gemm_int8";
        gemm.inputs_per_group = LK_GEMM_TILE;
        gemm.groups_y = gemm_tiles;
        gemm.min_inputs = gemm_tiles < FULL_GRID ? GEMM_INPUTS_IF_NARROW : GEMM_INPUTS;
        lk_plan_add(plan, &gemm);
        gemv.shader = "gemv_int8";
        gemv.max_inputs = gemm.min_inputs - 1;
    }
    lk_plan_add(plan, &gemv);
}

/* Whether one dispatch can take all the matrices whole. */
static int is_one_stack(const product *p)
{
    size_t tiles = 0;
    for (size_t i = 0; i < p->count; i++) {
        if (p->matrices[i]->rows > lk_piece_rows(p->matrices[i]))
            return 0;
        tiles += lk_div_up(p->matrices[i]->rows, LK_TILE);
    }
    return tiles <= LK_MAX_GROUPS;
}

void lk_add_product(lk_plan *plan, const lk_op *general)
{
    product p = product_of(general);
    if (is_int8(&p) && !plan->is_rounded)
        add_round(plan, p.in, p.columns);
    plan->is_rounded = 0;
    if (is_one_stack(&p)) {
        add_stack(plan, &p, p.matrices, p.count, 0, SIZE_MAX);
        return;
    }
    const size_t together = p.paired ? 2 : 1;
    for (const lk_matrix *const *m = p.matrices; m < p.matrices + p.count; m += together) {
        const size_t most = lk_min(lk_piece_rows(m[0]), lk_piece_rows(m[together - 1]));
        for (size_t first = 0; first < m[0]->rows; first += most)
            add_stack(plan, &p, m, together, first, most);
        p.job.first_output += (uint32_t)m[0]->rows;
    }
}
