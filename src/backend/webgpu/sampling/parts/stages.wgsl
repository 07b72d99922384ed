// The *stages* that a row's settings ask for, as bits in the order in which filters.wgsl runs them.
// #include sampling/parts/sequence

const TOP_K = 1u;
const MIN_KEEP = 2u; // finds the best min_keep tokens, which top-p and min-p may not drop
const TOP_P = 4u;
const MIN_P = 8u;
const TYPICAL_P = 16u;
const TYPICAL_MIN_KEEP = 32u; // finds the edge of the nearest min_keep
const TYPICAL_TIES = 64u; // if that edge is beyond typical-p's own, rank breaks the ties on it
const DRAW_BY_RANK = 128u;
const DRAW_BY_ID = 256u; // which is left to the caller

// Whether a row without top-k keeps each token by its own weight, so that weigh.wgsl can sum the
// kept ones.
fn is_filtered_by_weight(stages: u32) -> bool {
    return (stages & ~MIN_P) == DRAW_BY_ID;
}

fn stages_of(s: Sequence) -> u32 {
    let exempts = s.min_keep > 1;
    let by_rank = s.draw != DRAW_STABLE && s.order == ORDER_RANK;
    let filters = (u32(is_below_one(s.top_p)) * TOP_P) | (u32(is_positive(s.min_p)) * MIN_P);
    let typical = u32(is_below_one(s.typical_p)) * (TYPICAL_P | (u32(exempts) * TYPICAL_MIN_KEEP));
    let sampling = (u32(top_count(s) != 0) * TOP_K) | (u32(exempts && filters != 0) * MIN_KEEP) |
                   filters | typical | select(DRAW_BY_ID, DRAW_BY_RANK, by_rank);
    return select(TOP_K, sampling, is_positive(s.temperature));
}
