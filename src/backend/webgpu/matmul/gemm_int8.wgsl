// The int8 matmul for many inputs, tiled in workgroup memory. A workgroup takes GEMM_TILE rows and
// as many inputs, and a thread 4 x 4 of their sums. Of a pair, half the rows are gate's and half
// are up's.
//
// It goes through the spans split by split, so that its sums have the bits of the GEMV's.
// #include matmul/parts/int8

// #const LK_ GEMM_TILE
const SIDE = GEMM_TILE / 4; // threads along each side of the tile

// One span of the tile. Each thread stages a group: those below FIRST_INPUT one of a row's two, and
// the others one of an input's.
const FIRST_INPUT = 2 * GEMM_TILE;
var<workgroup> firsts: array<vec4u, THREADS>;
var<workgroup> seconds: array<vec4u, THREADS>;
var<workgroup> staged_factors: array<vec2f, THREADS>;

fn tile_rows() -> u32 {
    return select(GEMM_TILE, GEMM_TILE / 2, PAIRED);
}

fn stages_up() -> bool {
    return PAIRED && thread % GEMM_TILE >= tile_rows();
}

// What this thread stages, still packed. An input's bytes and factors travel in a Group too.
fn fetch_own(m: Matrix, row: u32, input: u32, span: u32) -> Group {
    let g = thread / GEMM_TILE % 2;
    if thread >= FIRST_INPUT {
        let at = span_at(job.columns, input, span);
        return Group(0, int8_inputs[at + SPAN_FACTORS], int8_inputs[at + 2 * g],
                     int8_inputs[at + 2 * g + 1], 0);
    }
    if stages_up() {
        return fetch(SECOND_TYPE, 1, job.columns, row, 2 * span + g);
    }
    return fetch(m.kind, m.side, job.columns, row, 2 * span + g);
}

fn stage(m: Matrix, packed: Group, span: u32) {
    let g = thread / GEMM_TILE % 2;
    var own: Bytes;
    if thread >= FIRST_INPUT {
        let factors = select(packed.header.xy, packed.header.zw, g == 1);
        own = Bytes(packed.low, packed.high, bitcast<vec2f>(factors));
    } else if stages_up() {
        own = weight_bytes(SECOND_TYPE, packed, 2 * span + g);
    } else {
        own = weight_bytes(m.kind, packed, 2 * span + g);
    }
    firsts[thread] = own.first;
    seconds[thread] = own.second;
    staged_factors[thread] = own.factors;
}

// The first of this thread's rows (x) and inputs (y), which are SIDE apart. Neighbouring threads
// share one or the other, which halves the time of a read of workgroup memory.
fn own_corner() -> vec2u {
    return vec2u(thread / 2 % SIDE, thread / (2 * SIDE) * 2 + thread % 2);
}

fn staged(at: u32) -> Bytes {
    return Bytes(firsts[at], seconds[at], staged_factors[at]);
}

// to[i][j] is the sum of the thread's row i and input j.
fn add_staged(to: mat4x4f, kind: u32, g: u32) -> mat4x4f {
    let at = own_corner() + vec2u(0, FIRST_INPUT) + g * GEMM_TILE;
    let x = Inputs(staged(at.y), staged(at.y + SIDE), staged(at.y + 2 * SIDE),
                   staged(at.y + 3 * SIDE));
    let later_kind = select(kind, SECOND_TYPE, PAIRED);
    return mat4x4f(add_products(to[0], kind, staged(at.x), x),
                   add_products(to[1], kind, staged(at.x + SIDE), x),
                   add_products(to[2], later_kind, staged(at.x + 2 * SIDE), x),
                   add_products(to[3], later_kind, staged(at.x + 3 * SIDE), x));
}

fn finish_row(m: Matrix, row: u32, input: u32, sums: vec4f, up_sums: vec4f) {
    finish(m, row, input, sums.x, up_sums.x);
    finish(m, row, input + SIDE, sums.y, up_sums.y);
    finish(m, row, input + 2 * SIDE, sums.z, up_sums.z);
    finish(m, row, input + 3 * SIDE, sums.w, up_sums.w);
}

fn multiply_tile(m: Matrix, tile: u32, input_tile: u32) {
    let first = vec2u(tile * tile_rows(), input_tile * GEMM_TILE);
    let row = min(first.x + thread % tile_rows(), m.rows - 1);
    let input = min(first.y + thread % GEMM_TILE, job.inputs - 1);
    let spans = span_count(job.columns);
    var totals = mat4x4f();
    var sums = mat4x4f();
    var span = 0u;
    var packed = fetch_own(m, row, input, span);
    for (var done = 0u; done < spans; done++) {
        workgroupBarrier();
        stage(m, packed, span);
        workgroupBarrier();
        let ends_split = span + K_SPLITS >= spans;
        span = select(span + K_SPLITS, min(span % K_SPLITS + 1, spans - 1), ends_split);
        packed = fetch_own(m, row, input, span);
        sums = add_staged(add_staged(sums, m.kind, 0), m.kind, 1);
        if ends_split {
            totals += sums;
            sums = mat4x4f();
        }
    }

    let own = first + own_corner();
    finish_row(m, own.x, own.y, totals[0], totals[2]);
    finish_row(m, own.x + SIDE, own.y, totals[1], totals[3]);
    if !PAIRED {
        finish_row(m, own.x + 2 * SIDE, own.y, totals[2], vec4f());
        finish_row(m, own.x + 3 * SIDE, own.y, totals[3], vec4f());
    }
}
