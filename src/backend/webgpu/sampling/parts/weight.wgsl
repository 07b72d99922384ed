// Integer weights, exp((score - best) / temperature) * 2^44. rules/weight.h explains the constants.
// #include sampling/parts/score

struct Weigher {
    exponent: i32, // of the power of two that takes scores to fixed point
    best: u32,
    shift: u32,
    factor: u32,
}

fn fixed_point(key: u32, exponent: i32) -> u32 {
    let x = score_of(key);
    let shift = i32(magnitude(x) >> 23) - 150 + exponent;
    let mantissa = select((x & 0x7fffff) | LEAST_NORMAL, 0u, x == 0);
    let size = select(mantissa << u32(shift & 31), mantissa >> min(u32(-shift), 31), shift < 0);
    return select(select(size, 0 - size, x >= SIGN), SIGN, shift >= 8);
}

// As lk_weigher_make(); greedy counts as temperature 1. The dividend is log2(e) * 2^63.
fn weigher_of(temperature: Bits, best: u32) -> Weigher {
    let bits = select(ONE, clamp(temperature, 107u << 23, 147u << 23), is_positive(temperature));
    let divisor = unpack(bits).mantissa;
    var quotient = U64(0xb8aa3b29 / divisor, 0);
    var rest = 0xb8aa3b29 % divisor;
    for (var shift = 24; shift >= 0; shift -= 8) {
        rest = (rest << 8) | ((0x5c17f0bbu >> u32(shift)) & 0xff);
        quotient = shift_left(quotient, 8) | U64(rest / divisor, 0);
        rest %= divisor;
    }
    let longer = quotient.y >> 8;
    let rate = i32(longer) + 127 - i32(bits >> 23);
    let exponent = max(i32(magnitude(score_of(best)) >> 23) - 126, 7 - rate);
    return Weigher(30 - exponent, fixed_point(best, 30 - exponent),
                   u32(min(rate + exponent - 5, 28)), shift_right(quotient, 8 + longer).x);
}

// As lk_gap_q25(): -log2 of a candidate's probability relative to the best, in Q25.
fn gap_of(weigher: Weigher, key: u32) -> u32 {
    let difference = weigher.best - fixed_point(key, weigher.exponent);
    return high32(min(difference, ALL >> weigher.shift) << weigher.shift, weigher.factor);
}

fn weight_of(gap: u32) -> U64 {
    let whole = gap >> 25;
    let f = gap << 7;
    var p = 0x012d4323 - high32(f, 0x001eca6f);
    p = 0x0713acb3 - high32(f, p);
    p = 0x1ebe209e - high32(f, p);
    p = 0x58b8ec9f - high32(f, p);
    p = SIGN - high32(f, p);
    return shift_right(U64(p << 13, p >> 19), min(whole, 63));
}

// A gap beyond which all weights are below `weight`. A gap of g bits weighs at most 2^(44 - g), and
// a weight of n bits is at least 2^(n - 1): so g = 46 - n leaves a factor of 2.
fn max_gap_for(weight: U64) -> u32 {
    return select((46 - bit_length(weight)) << 25, ALL, is_zero(weight));
}

// The two sums of lk_moment_add(): the high one in xy, and the low one in zw.
fn moment_of(weight: U64, gap: u32) -> vec4u {
    let part = mul_wide(weight.x, gap);
    return vec4u(plus(mul_wide(weight.y, gap), U64(part.y, 0)), part.x, 0);
}

fn add_moments(a: vec4u, b: vec4u) -> vec4u {
    return vec4u(plus(a.xy, b.xy), plus(a.zw, b.zw));
}

fn share_of_mass(share: Bits, total: U64) -> U64 {
    let p = scaled(share, 32).x;
    let low = plus(mul_wide(p, total.x), U64(ALL, 0)).y;
    return greater(plus(mul_wide(p, total.y), U64(low, 0)), U64(1, 0));
}
