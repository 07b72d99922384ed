// The `fast` product of a group of quantised weights and a group of int8 inputs. The dot products
// are exact, so the GEMV and the GEMM agree if they add the same groups in the same order: a split
// is every K_SPLITS-th span.
// #include matmul/parts/span
// #include matmul/parts/stack

@group(0) @binding(6) var<storage> int8_inputs: array<vec4u>;

// 32 signed bytes, and two factors. Those of inputs are the scale and the sum of the values. Those
// of weights are the scale and the offset, or for Q6_K the scale of each half.
struct Bytes {
    first: vec4u,
    second: vec4u,
    factors: vec2f,
}

// Group g of a span of an input.
fn input_bytes(input: u32, span: u32, g: u32) -> Bytes {
    let at = span_at(job.columns, input, span);
    let factors = bitcast<vec4f>(int8_inputs[at + SPAN_FACTORS]);
    return Bytes(int8_inputs[at + 2 * g], int8_inputs[at + 2 * g + 1],
                 select(factors.xy, factors.zw, g == 1));
}

fn weight_bytes(kind: u32, g: Group, group: u32) -> Bytes {
    let first = vec4u(quants_of(kind, g, 0), quants_of(kind, g, 1), quants_of(kind, g, 2),
                      quants_of(kind, g, 3));
    let second = vec4u(quants_of(kind, g, 4), quants_of(kind, g, 5), quants_of(kind, g, 6),
                       quants_of(kind, g, 7));
    let factors = factors_of(kind, g, group);
    if has_minimum(kind) {
        return Bytes(first, second, factors.xz);
    }
    // At the top of its byte, with its first bit flipped, a quant is its distance from the middle.
    const SIGNS = vec4u(0x80808080);
    let shift = 8 - quant_bits(kind);
    return Bytes((first << vec4u(shift)) ^ SIGNS, (second << vec4u(shift)) ^ SIGNS,
                 factors.xy * bitcast<f32>((127 - shift) << 23));
}

fn add_sixteen(to: i32, w: vec4u, x: vec4u) -> i32 {
    return to + dot4I8Packed(w.x, x.x) + dot4I8Packed(w.y, x.y) + dot4I8Packed(w.z, x.z) +
           dot4I8Packed(w.w, x.w);
}

fn add_product(to: f32, kind: u32, w: Bytes, x: Bytes) -> f32 {
    let first = add_sixteen(0, w.first, x.first);
    if kind == Q6_K {
        let second = add_sixteen(0, w.second, x.second);
        return fma(fma(f32(second), w.factors.y, f32(first) * w.factors.x), x.factors.x, to);
    }
    let sum = fma(f32(add_sixteen(first, w.second, x.second)) * w.factors.x, x.factors.x, to);
    return select(sum, fma(w.factors.y, x.factors.y, sum), has_minimum(kind));
}

// Four inputs' groups.
alias Inputs = array<Bytes, 4>;

fn add_products(to: vec4f, kind: u32, w: Bytes, x: Inputs) -> vec4f {
    return vec4f(add_product(to.x, kind, w, x[0]), add_product(to.y, kind, w, x[1]),
                 add_product(to.z, kind, w, x[2]), add_product(to.w, kind, w, x[3]));
}
