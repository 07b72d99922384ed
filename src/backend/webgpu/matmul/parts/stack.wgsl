// What the shaders of LK_OP_MATMUL and LK_OP_GATED share: their operands, the epilogue, and main().
//
// A dispatch multiplies its inputs by a *stack* of up to three matrices, or if PAIRED by gate and
// up. The grid has tiles of inputs along x, and the tiles of each matrix in turn along y.
//
// In every such shader a sum is made of K_SPLITS partial sums, which are added in order. Every
// multiply-add is written as fma(), which leaves a compiler none to fuse for one input and not for
// another.
//
// The including shader defines tile_rows() and multiply_tile(matrix, tile, input_tile).
// #include runtime/parts/softfloat
// #include runtime/parts/workgroup
// #include matmul/parts/dequantize

@id(0) override TYPE: u32;
@id(1) override SECOND_TYPE: u32; // these two may be NO_MATRIX
@id(2) override THIRD_TYPE: u32;
@id(3) override PAIRED: bool;

// #const LK_ NO_MATRIX NO_ACTIVATION
// #const LK_ACTIVATION_ SILU GELU RELU
const K_SPLITS = THREADS / TILE;

// #struct Job lk_matmul_job alpha:f32 limit:f32

@group(0) @binding(0) var<uniform> job: Job;
@group(0) @binding(1) var<storage> weights: array<vec4u>;
@group(0) @binding(2) var<storage> second_weights: array<vec4u>;
@group(0) @binding(3) var<storage> third_weights: array<vec4u>;
@group(0) @binding(4) var<storage> bias: array<f32>;
@group(0) @binding(5) var<storage, read_write> out: array<f32>;

struct Matrix {
    kind: u32,
    side: u32, // its place in the stack
    rows: u32,
    first_output: u32,
}

fn weights_at(side: u32, index: u32) -> vec4u {
    if side == 0 || SECOND_TYPE == NO_MATRIX {
        return weights[index];
    }
    if side == 1 || THIRD_TYPE == NO_MATRIX {
        return second_weights[index];
    }
    return third_weights[index];
}

// SiLU is g * sigmoid(g). GELU's tanh form is g * sigmoid(z), where
// z = 2 sqrt(2 / pi) (g + 0.044715 g^3). exp(87) is still finite.
fn activate(g: f32, up: f32) -> f32 {
    let z = select(g, g * fma(g * g, 0.07135481627, 1.59576912161), job.activation == GELU);
    let g_sigmoid = g / (1 + exp(min(-z, 87)));
    let y = select(g_sigmoid, max(g, 0), job.activation == RELU) * up * job.alpha;
    // WGSL lets max() and clamp() drop a NaN.
    let limited = select(y, clamp(y, -job.limit, job.limit), job.limit > 0);
    return select(select(limited, y, is_nan(bitcast<u32>(y))), g, is_nan(bitcast<u32>(g)));
}

// Applies the activation and the bias to a sum, and writes the output if there is such a one.
fn finish(m: Matrix, row: u32, input: u32, sum: f32, up_sum: f32) {
    if input >= job.inputs || row >= m.rows {
        return;
    }
    let output = m.first_output + row;
    let at = input * job.out_stride + output;
    var y = sum;
    if job.activation != NO_ACTIVATION {
        y = activate(y, select(1, up_sum, PAIRED));
    }
    if job.has_bias != 0 {
        y += bias[output];
    }
    if job.accumulates != 0 {
        y += out[at];
    }
    out[at] = y;
}

fn tile_count(m: Matrix) -> u32 {
    return (m.rows + tile_rows() - 1) / tile_rows();
}

fn is_new(kind: u32, earlier: u32) -> bool {
    return kind != NO_MATRIX && kind != earlier;
}

@compute @workgroup_size(THREADS)
fn main(@builtin(workgroup_id) place: vec3u, @builtin(local_invocation_index) index: u32) {
    thread = index;
    var m = Matrix(TYPE, 0, job.rows, job.first_output);
    var tile = place.y;
    if !PAIRED && SECOND_TYPE != NO_MATRIX && tile >= tile_count(m) {
        tile -= tile_count(m);
        m = Matrix(SECOND_TYPE, 1, job.second_rows, m.first_output + m.rows);
        if THIRD_TYPE != NO_MATRIX && tile >= tile_count(m) {
            tile -= tile_count(m);
            m = Matrix(THIRD_TYPE, 2, job.third_rows, m.first_output + m.rows);
        }
    }
    // Each type has its own copy of the inlined code, in which it is a constant.
    if m.kind == TYPE {
        multiply_tile(Matrix(TYPE, m.side, m.rows, m.first_output), tile, place.x);
    } else if !PAIRED && is_new(SECOND_TYPE, TYPE) && m.kind == SECOND_TYPE {
        multiply_tile(Matrix(SECOND_TYPE, m.side, m.rows, m.first_output), tile, place.x);
    } else if is_new(THIRD_TYPE, TYPE) && THIRD_TYPE != SECOND_TYPE {
        multiply_tile(Matrix(THIRD_TYPE, 2, m.rows, m.first_output), tile, place.x);
    }
}
