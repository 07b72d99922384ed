// Dequantises the weights that matrix.c packs. The including shader defines weights_at(side,
// index).
// #include runtime/parts/half
// #include runtime/parts/types

// #const LK_ TILE GROUP
const UNIT = 8u; // groups

fn is_float(kind: u32) -> bool {
    return kind == F32 || kind == F16 || kind == BF16;
}

// The planes of a unit: 2 for each bit of a weight, and if quantised 1 for the header.
fn plane_count(kind: u32) -> u32 {
    switch kind {
        case F32: { return 64; }
        case F16, BF16: { return 32; }
        case Q8_0: { return 17; }
        case Q6_K: { return 13; }
        case Q5_0, Q5_K: { return 11; }
        default: { return 9; }
    }
}

// One row's 32 weights, still packed.
struct Group {
    at: u32, // of floats: their first plane
    header: vec4u,
    low: vec4u,
    high: vec4u,
    extra: u32,
}

fn fetch(kind: u32, side: u32, columns: u32, row: u32, group: u32) -> Group {
    let units = (columns + UNIT * GROUP - 1) / (UNIT * GROUP);
    let unit_size = plane_count(kind) * TILE + select(0u, TILE / 4, kind == Q6_K);
    let unit = (row / TILE * units + group / UNIT) * unit_size;
    let at = unit + row % TILE;
    let j = group % UNIT;
    var g = Group();
    if is_float(kind) {
        g.at = at + j * (plane_count(kind) / UNIT) * TILE;
        return g;
    }
    g.header = weights_at(side, at);
    g.low = weights_at(side, at + (1 + j) * TILE);
    if kind == Q8_0 {
        g.high = weights_at(side, at + (9 + j) * TILE);
    } else if kind == Q6_K {
        let both = weights_at(side, at + (9 + j / 2) * TILE);
        g.high = select(both.xyxy, both.zwzw, j % 2 == 1);
        g.extra = component(weights_at(side, unit + 13 * TILE + row % TILE / 4), row % 4);
    } else if kind == Q5_0 || kind == Q5_K {
        g.high = vec4u(component(weights_at(side, at + (9 + j / 4) * TILE), j % 4));
    }
    return g;
}

// As v[i], which some compilers would take through memory.
fn component(v: vec4u, i: u32) -> u32 {
    let pair = select(v.xy, v.zw, i >= 2);
    return select(pair.x, pair.y, i % 2 == 1);
}

fn quant_bits(kind: u32) -> u32 {
    switch kind {
        case Q8_0: { return 8; }
        case Q6_K: { return 6; }
        case Q5_0, Q5_K: { return 5; }
        default: { return 4; }
    }
}

// The other types' quants are centred on the middle of their range.
fn has_minimum(kind: u32) -> bool {
    return kind == Q4_K || kind == Q5_K;
}

// Two f16 scales. They are often subnormal, which unpack2x16float() may flush.
fn halves(word: u32) -> vec2f {
    return bitcast<vec2f>(vec2u(from_half(word), from_half(word >> 16)));
}

// A weight is scale * quant + offset. These are the scales of the group's halves, then the offsets.
fn factors_of(kind: u32, g: Group, group: u32) -> vec4f {
    let j = group % UNIT;
    let pair = component(g.header, j / 2) >> (j % 2 * 16);
    if has_minimum(kind) {
        let bytes = (g.header.yzw >> vec3u(j % 4 * 8)) & vec3u(0xff);
        let late = (vec2u(bytes.z, bytes.z >> 4) & vec2u(15)) |
                   ((bytes.xy >> vec2u(6)) << vec2u(4));
        let both = halves(g.header.x) * vec2f(select(bytes.xy & vec2u(63), late, j >= 4));
        return vec4f(both.xx, -both.yy);
    }
    var scales = halves(pair).xx;
    if kind == Q6_K {
        let bytes = bitcast<vec2i>(vec2u(pair << 24, pair << 16)) >> vec2u(24);
        scales = halves(g.extra).x * vec2f(bytes);
    }
    return vec4f(scales, -f32(1u << (quant_bits(kind) - 1)) * scales);
}

// The 4 quants from column 4 i on, a byte each.
fn quants_of(kind: u32, g: Group, i: u32) -> u32 {
    const BYTES = 0x01010101u;
    let further = quant_bits(kind) - 4;
    let low = component(g.low, i / 2) >> (i % 2 * 4);
    let high = component(g.high, i * further / 8) >> (i * further % 8);
    return (low & (15 * BYTES)) | ((high & (((1u << further) - 1) * BYTES)) << 4);
}

// The group's weights from column 4 i on.
fn quad_of(kind: u32, side: u32, g: Group, factors: vec4f, i: u32) -> vec4f {
    if kind == F32 {
        return bitcast<vec4f>(weights_at(side, g.at + i * TILE));
    }
    if is_float(kind) {
        let eight = weights_at(side, g.at + i / 2 * TILE);
        let w = select(eight.xy, eight.zw, i % 2 == 1);
        let bf16 = vec4u(w.x << 16, w.x & 0xffff0000, w.y << 16, w.y & 0xffff0000);
        let f16s = vec4f(unpack2x16float(w.x), unpack2x16float(w.y));
        return select(f16s, bitcast<vec4f>(bf16), kind == BF16);
    }
    // Magic-number conversion: a byte at bit 8 n of the float 2^(23 - 8 n) adds its value to it.
    // This assumes that no compiler distributes the multiplication below over the subtraction.
    const MAGIC = vec4f(0x1p23f, 0x1p15f, 0x1p23f, 0x1p15f);
    const EXPONENTS = vec4u(150u << 23, 142u << 23, 150u << 23, 142u << 23);
    let word = quants_of(kind, g, i);
    let bytes = vec2u(word, word >> 16).xxyy & vec4u(0xff, 0xff00, 0xff, 0xff00);
    let quants = bitcast<vec4f>(bytes | EXPONENTS) - MAGIC;
    let own = select(factors.xz, factors.yw, i >= 4);
    return fma(quants, own.xxxx, own.yyyy);
}
