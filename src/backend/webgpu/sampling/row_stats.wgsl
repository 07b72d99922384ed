// Row statistics: the first pass over a row. It writes the logits plus their bias to `scores`, each
// thread's best key to `maxima`, and each chunk's ChunkStats to `summaries`.
// #include sampling/parts/fixed_sum
// #include runtime/parts/lanes
// #include sampling/parts/mask
// #include runtime/parts/types

@id(0) override SOURCE: u32; // the logits' type, or PENALIZED to read `scores` again
@id(1) override BIASED: bool;

const PENALIZED = 255u;
const ABSENT = ALL; // in a sparse row of f32, a token that is not listed

@group(0) @binding(3) var<storage, read_write> scores: array<vec4u>;
@group(0) @binding(4) var<storage, read_write> maxima: array<u32>;
@group(0) @binding(5) var<storage, read_write> summaries: array<ChunkStats>;
@group(0) @binding(6) var<storage> logits: array<u32>;
@group(0) @binding(7) var<storage> bias: array<u32>;

fn logit(id: u32) -> Bits {
    let at = row * job.logit_stride + id;
    if SOURCE == F32 {
        return logits[at];
    }
    let bits = logits[at / 2] >> (at % 2 * 16);
    return select(bits << 16, from_half(bits), SOURCE == F16);
}

fn is_absent(x: Bits) -> bool {
    return job.sparse != 0 && x == ABSENT;
}

fn load(id: u32) -> Bits {
    let at = min(id, job.vocab - 1);
    var x = logit(at);
    x = select(x, MINUS_INFINITY, (id != at) | is_absent(x));
    if BIASED {
        x = score_add(x, bias[row * job.bias_stride + at]);
    }
    return x;
}

// Four scores, from this thread's nth token on. Past the end of the row they are minus infinity.
fn fetch_quad(n: u32) -> vec4u {
    let id = own_id(n);
    if SOURCE == PENALIZED {
        let x = scores[score_at(min(id, job.vocab - 1)) / 4];
        return select(x, vec4u(MINUS_INFINITY), id >= job.vocab);
    }
    return vec4u(load(id), load(id + 1), load(id + 2), load(id + 3));
}

// Stores the scores. Returns the first four fields of their ChunkStats.
fn take_quad(n: u32, x: vec4u) -> vec4u {
    let id = own_id(n);
    if SOURCE != PENALIZED && id < job.vocab {
        scores[score_at(id) / 4] = x;
    }
    let allowed = (vec4u(allowed_from(id)) & vec4u(1, 2, 4, 8)) != vec4u();
    let keys = keys_of(x);
    let nan = any(allowed & ((x & vec4u(~SIGN)) > vec4u(INFINITY)));
    return vec4u(largest(select(vec4u(), keys, allowed)), largest(keys), 0, u32(nan));
}

// Where a chunk has no candidate even without the mask, its values still have an order.
fn banned_order(id: u32) -> u32 {
    var x = logit(id);
    if is_absent(x) {
        return 0;
    }
    if BIASED {
        x = add(x, bias[row * job.bias_stride + id]);
    }
    return select(order_of(select(x, 0u, x == SIGN)), 0u, is_nan(x));
}

@compute @workgroup_size(THREADS)
fn main(@builtin(workgroup_id) group: vec3u, @builtin(local_invocation_index) index: u32) {
    thread = index;
    row = group.x;
    let chunk = group.y;
    if tasks[group.x].status != OK || (SOURCE == PENALIZED && !has_penalties(tasks[group.x])) {
        return;
    }
    let first = chunk * PART;
    let x = array(fetch_quad(first), fetch_quad(first + 4), fetch_quad(first + 8),
                  fetch_quad(first + 12));
    let own = max(max(take_quad(first, x[0]), take_quad(first + 4, x[1])),
                  max(take_quad(first + 8, x[2]), take_quad(first + 12, x[3])));
    maxima[maximum_at(chunk, true)] = own.x;
    maxima[maximum_at(chunk, false)] = own.y;
    let most = all_max4(own);
    let at = summary_at(chunk);
    if thread == 0 {
        summaries[at].best = most.x;
        summaries[at].nan = most.w;
    }
    // A beam's log-probabilities are those from before its penalties.
    if job.wants_raw == 0 || (SOURCE == PENALIZED && normalizes(tasks[group.x].flags)) {
        return;
    }

    var best = U64(); // the inverted id, below its key or order
    var sum = 0.0;
    for (var n = first; n < first + PART && own_id(n) < job.vocab; n++) {
        let id = own_id(n);
        var key = key_of(scores[score_at(id) / 4][id % 4]);
        sum += exp_difference(key, most.y);
        if SOURCE != PENALIZED && most.y == 0 {
            key = banned_order(id);
        }
        best = greater(best, U64(~id, key));
    }
    var banned_best = 0u;
    if most.y == 0 {
        banned_best = all_max(best.y);
    }
    let has_it = best.y != 0 && best.y == max(most.y, banned_best);
    let raw_id = ~all_max(select(0u, best.x, has_it));
    sum = all_sum_fixed(sum);
    if thread == 0 {
        summaries[at].raw_best = most.y;
        summaries[at].banned_best = banned_best;
        summaries[at].raw_id = raw_id;
        summaries[at].sum = sum;
    }
}
