// Split-K GEMV. A workgroup takes TILE rows and GEMV_INPUTS inputs, and a thread one split of one
// row. A subgroup's lanes mostly read the same inputs.
//
// The including shader defines sum_split(matrix, row, inputs, count), which gives the Sums of the
// thread's split for the first `count` of those inputs.
// #include matmul/parts/stack

// #const LK_ GEMV_INPUTS

// Each has a component for each input.
struct Sums {
    own: vec4f,
    up: vec4f,
}

var<workgroup> split_sums: array<array<vec4f, THREADS>, 2>;

fn tile_rows() -> u32 {
    return TILE;
}

fn add_four_splits(to: f32, side: u32, first: u32) -> f32 {
    let at = first * TILE + thread % TILE;
    let input = thread / TILE;
    return to + split_sums[side][at][input] + split_sums[side][at + TILE][input] +
           split_sums[side][at + 2 * TILE][input] + split_sums[side][at + 3 * TILE][input];
}

fn add_splits(side: u32) -> f32 {
    let half = add_four_splits(add_four_splits(0, side, 0), side, 4);
    return add_four_splits(add_four_splits(half, side, 8), side, 12);
}

fn multiply_tile(m: Matrix, tile: u32, input_tile: u32) {
    let row = tile * TILE + thread % TILE;
    let first_input = input_tile * GEMV_INPUTS;
    // With a constant count, the compiler drops the work for inputs that are not there.
    var sums: Sums;
    if job.inputs == 1 {
        sums = sum_split(m, row, vec4u(), 1);
    } else {
        let inputs = min(first_input + vec4u(0, 1, 2, 3), vec4u(job.inputs - 1));
        sums = sum_split(m, row, inputs, GEMV_INPUTS);
    }
    split_sums[0][thread] = sums.own;
    if PAIRED {
        split_sums[1][thread] = sums.up;
    }
    workgroupBarrier();
    if thread / TILE < GEMV_INPUTS {
        finish(m, row, first_input + thread / TILE, add_splits(0), add_splits(u32(PAIRED)));
    }
}
