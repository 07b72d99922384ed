// Rounds inputs to int8, with a scale for each group of 32 (docs/specification.md, `fast`). The
// grid has the inputs along x, and each thread takes a quad of columns.
// #include matmul/parts/span
// #include runtime/parts/workgroup

@group(0) @binding(4) var<storage, read_write> int8_inputs: array<u32>;

var<workgroup> tops: array<u32, THREADS>; // the bits of magnitudes, so that a NaN is the largest
var<workgroup> byte_sums: array<i32, THREADS>;

fn four_tops(at: u32) -> u32 {
    return max(max(tops[at], tops[at + 1]), max(tops[at + 2], tops[at + 3]));
}

fn four_sums(at: u32) -> i32 {
    return byte_sums[at] + byte_sums[at + 1] + byte_sums[at + 2] + byte_sums[at + 3];
}

fn own_quad(group: vec3u) -> u32 {
    return group.y * THREADS + thread;
}

// Those past the end repeat the last.
fn own_columns(group: vec3u, columns: u32) -> vec4u {
    return min(4 * own_quad(group) + vec4u(0, 1, 2, 3), vec4u(columns - 1));
}

fn round_quad(group: vec3u, columns: u32, given: vec4f) {
    let quad = own_quad(group);
    let x = select(vec4f(), given, 4 * quad + vec4u(0, 1, 2, 3) < vec4u(columns));
    let sizes = bitcast<vec4u>(x) & vec4u(0x7fffffff);
    let leader = thread & ~7u;
    tops[thread] = max(max(sizes.x, sizes.y), max(sizes.z, sizes.w));
    workgroupBarrier();
    let top = max(four_tops(leader), four_tops(leader + 4));

    // 127 / top. The exponent is taken out first, as WGSL's division need not reach every f32.
    let quotient = bitcast<u32>(127 / bitcast<f32>((top & 0x7fffff) | (127u << 23)));
    let factor = bitcast<f32>(quotient + (127u << 23) - (top & (255u << 23)));
    let bytes = vec4i(round(x * select(factor, 0, top < 7u << 23)));
    byte_sums[thread] = bytes.x + bytes.y + bytes.z + bytes.w;
    workgroupBarrier();

    let span = quad / (SPAN / 4);
    let at = 4 * span_at(columns, group.x, span);
    if span < span_count(columns) {
        int8_inputs[at + quad % (SPAN / 4)] = pack4xI8(bytes);
        if thread == leader {
            let scale = bitcast<f32>(top) * (1.0 / 127);
            let own = at + 4 * SPAN_FACTORS + quad / 8 % 2 * 2;
            let sum = four_sums(leader) + four_sums(leader + 4);
            int8_inputs[own] = bitcast<u32>(scale);
            int8_inputs[own + 1] = bitcast<u32>(scale * f32(sum));
        }
    }
}
