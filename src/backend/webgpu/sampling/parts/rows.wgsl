// Shared by the shaders on rows of logits. sampling/rows.h lists their passes.
// #include runtime/parts/workgroup
// #include sampling/parts/score
// #include sampling/parts/job

@group(0) @binding(1) var<storage> tasks: array<Task>;

var<private> row: u32; // main() sets it first

// A workgroup of row_stats takes a *chunk* of the row. A thread's *part* of it is 4 quads of
// tokens.
const PART = 16u;
const CHUNK_BITS = 12u;
const CHUNK = PART * THREADS;

struct ChunkStats {
    best: u32, // the largest key that the mask allows
    raw_best: u32, // the largest key, ignoring the mask
    banned_best: u32, // if raw_best is 0: the order_of() the largest logit plus bias
    nan: u32,
    raw_id: u32, // the first token that has raw_best, or banned_best
    sum: f32, // of exp(score - raw_best)
    mass: U64, // the sum of the weights, which weigh.wgsl writes
}

fn chunk_count() -> u32 {
    return (job.vocab + CHUNK - 1) / CHUNK;
}

// The id of this thread's nth token.
fn own_id(n: u32) -> u32 {
    return (n / 4 * THREADS + thread) * 4 + n % 4;
}

// These three give indices into `scores`, `summaries` and `maxima`.
fn score_at(id: u32) -> u32 {
    return row * ((job.vocab + 3) & ~3u) + id;
}

fn summary_at(chunk: u32) -> u32 {
    return row * chunk_count() + chunk;
}

fn maximum_at(chunk: u32, masked: bool) -> u32 {
    return (2 * summary_at(chunk) + u32(masked)) * THREADS + thread;
}

// The same for this thread in four chunks. Those past the end repeat the last.
fn four_maxima_at(chunk: u32, masked: bool) -> vec4u {
    let chunks = min(chunk + vec4u(0, 1, 2, 3), vec4u(chunk_count() - 1));
    return maximum_at(0, masked) + chunks * (2 * THREADS);
}

// exp(score - best), of two keys. 2.88539008 is 2 log2(e). The floor, e^-80, is a normal f32.
fn exp_difference(key: u32, best: u32) -> f32 {
    let safe = select(key, best, key == 0);
    let half_gap = value_of(safe) * 0.5 - value_of(best) * 0.5; // the whole could overflow
    let power = exp2(max(half_gap, -40) * 2.88539008);
    return select(select(power, 1, key == best), 0, key == 0);
}
