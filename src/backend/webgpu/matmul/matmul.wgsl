// The matmul in f32, for any number of inputs. A split is every K_SPLITS-th group of columns. It
// dequantises 4 weights at a time, for all the workgroup's inputs.
// #include matmul/parts/split_k

@id(4) override WHOLE_GROUPS: bool;

@group(0) @binding(6) var<storage> inputs: array<vec4f>;

var<private> starts: vec4u; // of the workgroup's inputs
var<private> sums: Sums;

fn group_count() -> u32 {
    return (job.columns + GROUP - 1) / GROUP;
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

struct Fetched {
    own: Group,
    up: Group,
}

fn fetch_both(m: Matrix, row: u32, wanted: u32) -> Fetched {
    let group = min(wanted, group_count() - 1);
    var both = Fetched(fetch(m.kind, m.side, job.columns, row, group), Group());
    if PAIRED {
        both.up = fetch(SECOND_TYPE, 1, job.columns, row, group);
    }
    return both;
}

// x[c] has column c of each input.
fn fma_columns(to: vec4f, w: vec4f, x: mat4x4f) -> vec4f {
    return fma(w.wwww, x[3], fma(w.zzzz, x[2], fma(w.yyyy, x[1], fma(w.xxxx, x[0], to))));
}

fn add_quad(m: Matrix, both: Fetched, factors: mat2x4f, group: u32, i: u32, count: u32) {
    var x = mat4x4f(input_quad(starts.x, group, i), vec4f(), vec4f(), vec4f());
    if count > 1 {
        x[1] = input_quad(starts.y, group, i);
        x[2] = input_quad(starts.z, group, i);
        x[3] = input_quad(starts.w, group, i);
    }
    x = transpose(x);
    sums.own = fma_columns(sums.own, quad_of(m.kind, m.side, both.own, factors[0], i), x);
    if PAIRED {
        sums.up = fma_columns(sums.up, quad_of(SECOND_TYPE, 1, both.up, factors[1], i), x);
    }
}

fn sum_split(m: Matrix, row: u32, own_inputs: vec4u, count: u32) -> Sums {
    starts = own_inputs * job.columns;
    // A single matrix has too few workgroups to hide the latency of memory, so it is prefetched.
    var ahead = fetch_both(m, row, thread / TILE);
    for (var group = thread / TILE; group < group_count(); group += K_SPLITS) {
        var both = ahead;
        if PAIRED {
            both = fetch_both(m, row, group);
        } else {
            ahead = fetch_both(m, row, group + K_SPLITS);
        }
        let factors = mat2x4f(factors_of(m.kind, both.own, group),
                              factors_of(SECOND_TYPE, both.up, group));
        // Unrolled by hand: WGSL compilers add a counter to each loop, and then do not unroll it.
        add_quad(m, both, factors, group, 0, count);
        add_quad(m, both, factors, group, 1, count);
        add_quad(m, both, factors, group, 2, count);
        add_quad(m, both, factors, group, 3, count);
        add_quad(m, both, factors, group, 4, count);
        add_quad(m, both, factors, group, 5, count);
        add_quad(m, both, factors, group, 6, count);
        add_quad(m, both, factors, group, 7, count);
    }
    if count == 1 {
        return Sums(vec4f(sums.own.x), vec4f(sums.up.x));
    }
    return sums;
}
