// LK_OP_MATMUL and LK_OP_GATED, for some rows of one matrix, or of gate and up.
//
// A workgroup takes a tile of rows and a *bundle* of inputs. A thread has one row and a *slice*:
// every SLICES-th group of columns, which it adds up in order. Then the slices are added in theirs,
// so a sum does not depend on the other inputs. The lanes of a subgroup mostly read the same inputs.
// #include float
// #include group
// #include weights

@id(0) override TYPE: u32;
@id(1) override UP_TYPE: u32; // or UNPAIRED
@id(2) override BUNDLE: u32; // 1 or 4
@id(3) override WHOLE_GROUPS: bool;

const UNPAIRED = 255u;
const SLICES = THREADS / TILE;

const SILU = 0u;
const GELU = 1u;
const RELU = 2u;
const LINEAR = 3u;

struct Job {
    inputs: u32,
    columns: u32,
    rows: u32,
    first_output: u32,
    width: u32, // of an input's outputs
    has_bias: u32,
    accumulates: u32,
    activation: u32,
    alpha: f32,
    limit: f32,
}

@group(0) @binding(0) var<uniform> job: Job;
@group(0) @binding(1) var<storage> weights: array<vec4u>;
@group(0) @binding(2) var<storage> up_weights: array<vec4u>;
@group(0) @binding(3) var<storage> inputs: array<vec4f>;
@group(0) @binding(4) var<storage> bias: array<f32>;
@group(0) @binding(5) var<storage, read_write> out: array<f32>;

var<workgroup> slices: array<array<vec4f, THREADS>, 2>;

var<private> starts: vec4u; // of the bundle's inputs
var<private> sums: vec4f; // a component for each of them
var<private> up_sums: vec4f;

fn weights_at(side: u32, index: u32) -> vec4u {
    if side == 0 {
        return weights[index];
    }
    return up_weights[index];
}

fn input_value(start: u32, column: u32) -> f32 {
    let at = start + min(column, job.columns - 1);
    return select(0, inputs[at / 4][at % 4], column < job.columns);
}

fn input_quad(start: u32, group: u32, i: u32) -> vec4f {
    if WHOLE_GROUPS {
        return inputs[start / 4 + group * (GROUP / 4) + i];
    }
    let column = group * GROUP + 4 * i;
    return vec4f(input_value(start, column), input_value(start, column + 1),
                 input_value(start, column + 2), input_value(start, column + 3));
}

// x[c] has column c of each input.
fn add_products(to: vec4f, w: vec4f, x: mat4x4f) -> vec4f {
    return fma(w.wwww, x[3], fma(w.zzzz, x[2], fma(w.yyyy, x[1], fma(w.xxxx, x[0], to))));
}

struct Fetched {
    own: Group,
    up: Group,
}

fn fetch_both(row: u32, group: u32) -> Fetched {
    var both = Fetched(fetch(TYPE, 0, job.columns, row, group), Group());
    if UP_TYPE != UNPAIRED {
        both.up = fetch(UP_TYPE, 1, job.columns, row, group);
    }
    return both;
}

fn add_quad(both: Fetched, factors: mat2x4f, group: u32, i: u32) {
    var x = mat4x4f(input_quad(starts.x, group, i), vec4f(), vec4f(), vec4f());
    if BUNDLE > 1 {
        x[1] = input_quad(starts.y, group, i);
        x[2] = input_quad(starts.z, group, i);
        x[3] = input_quad(starts.w, group, i);
    }
    x = transpose(x);
    sums = add_products(sums, quad_of(TYPE, 0, both.own, factors[0], i), x);
    if UP_TYPE != UNPAIRED {
        up_sums = add_products(up_sums, quad_of(UP_TYPE, 1, both.up, factors[1], i), x);
    }
}

// Written out, as the counters that make loops safe keep compilers from unrolling them.
fn add_group(both: Fetched, group: u32) {
    let factors = mat2x4f(factors_of(TYPE, both.own, group), factors_of(UP_TYPE, both.up, group));
    add_quad(both, factors, group, 0);
    add_quad(both, factors, group, 1);
    add_quad(both, factors, group, 2);
    add_quad(both, factors, group, 3);
    add_quad(both, factors, group, 4);
    add_quad(both, factors, group, 5);
    add_quad(both, factors, group, 6);
    add_quad(both, factors, group, 7);
}

fn activate(g: f32, up: f32) -> f32 {
    let z = select(g, g * fma(g * g, 0.07135481627, 1.59576912161), job.activation == GELU);
    let smooth_step = g / (1 + exp(min(-z, 87)));
    let y = select(smooth_step, max(g, 0), job.activation == RELU) * up * job.alpha;
    // WGSL lets max() and clamp() drop a NaN.
    let limited = select(y, clamp(y, -job.limit, job.limit), job.limit > 0);
    return select(select(limited, y, is_nan(bitcast<u32>(y))), g, is_nan(bitcast<u32>(g)));
}

@compute @workgroup_size(THREADS)
fn main(@builtin(workgroup_id) place: vec3u, @builtin(local_invocation_index) index: u32) {
    let row = place.y * TILE + index % TILE;
    let first_input = place.x * BUNDLE;
    let groups = (job.columns + GROUP - 1) / GROUP;
    starts = min(vec4u(first_input) + vec4u(0, 1, 2, 3), vec4u(job.inputs - 1)) * job.columns;
    var next = fetch_both(row, min(index / TILE, groups - 1));
    for (var group = index / TILE; group < groups; group += SLICES) {
        let both = next;
        next = fetch_both(row, min(group + SLICES, groups - 1));
        add_group(both, group);
    }
    slices[0][index] = select(sums, sums.xxxx, BUNDLE == 1);
    slices[1][index] = select(up_sums, up_sums.xxxx, BUNDLE == 1);
    workgroupBarrier();

    let own = index / TILE;
    if own >= BUNDLE || first_input + own >= job.inputs || row >= job.rows {
        return;
    }
    var total = vec2f();
    for (var at = index % TILE; at < THREADS; at += TILE) {
        total += vec2f(slices[0][at][own], slices[1][at][own]);
    }
    let output = job.first_output + row;
    let at = (first_input + own) * job.width + output;
    var y = total.x;
    if job.activation != LINEAR {
        y = activate(y, select(total.y, 1, UP_TYPE == UNPAIRED));
    }
    if job.has_bias != 0 {
        y += bias[output];
    }
    if job.accumulates != 0 {
        y += out[at];
    }
    out[at] = y;
}
