// Whether a row's filters may keep too many tokens for the list, so that it is worth partitioning.
// All the row's workgroups come to the same verdict. A wrong one costs only time.
// #include runtime/parts/reduce
// #include sampling/parts/buckets
// #include sampling/parts/mask

@group(0) @binding(3) var<storage> scores: array<vec4u>;
@group(0) @binding(4) var<storage> maxima: array<u32>;

// This thread's token of a sample, which has one from each of THREADS stretches of the row. Its key
// is 0 if it is no candidate.
fn sampled_entry() -> Entry {
    let id = thread * job.vocab / THREADS + ((thread * 0x9e3779b9) >> 12) % (job.vocab / THREADS);
    let key = key_of(scores[score_at(id) / 4][id % 4]);
    return entry_of(select(0u, key, (allowed_from(id) & 1) != 0), id);
}

// Ties overflow the list even under a small top-k, as where a few tokens are allowed and the rest
// are -1e9. Three equal maxima in the middle of the row are the sign of that. Returns their key, or
// else 0.
fn tied_key(of_row: u32) -> u32 {
    let at = (2 * (of_row * chunk_count() + (chunk_count() - 1) / 2) + 1) * THREADS;
    return select(0u, maxima[at], (maxima[at] == maxima[at + 1]) & (maxima[at] == maxima[at + 2]));
}

// Whether the settings and the ties call for buckets, unless one of the two tests below says no.
fn may_keep_many(of_row: u32) -> bool {
    let k = top_count(tasks[of_row].sequence);
    let is_tied = tied_key(of_row) != 0;
    let needs_cutoff = !is_filtered_by_weight(stages_of(tasks[of_row].sequence));
    return BUCKETS && select((k > FEW) | is_tied, needs_cutoff, k == 0);
}

// Relative to the best. `rate` is 2 log2(e) / temperature; a whole difference could overflow.
fn rough_weights(keys: vec4u, best: u32, rate: f32) -> vec4f {
    let safe = select(keys, vec4u(best), keys == vec4u());
    let values = bitcast<vec4f>(select(~safe, safe ^ vec4u(SIGN), safe >= vec4u(SIGN)));
    let half_gaps = max(values * 0.5 - value_of(best) * 0.5, vec4f(-100 / rate));
    return select(exp2(half_gaps * rate), vec4f(), keys == vec4u());
}

fn own_maxima(first: u32) -> vec4u {
    let at = four_maxima_at(first, true);
    let keys = vec4u(maxima[at.x], maxima[at.y], maxima[at.z], maxima[at.w]);
    return select(vec4u(), keys, first + vec4u(0, 1, 2, 3) < vec4u(chunk_count()));
}

// Whether threshold(k) lies above that key.
fn has_above(key: u32, k: u32) -> bool {
    var most = vec4u();
    for (var chunk = 0u; chunk < chunk_count(); chunk += 8) {
        most = max(most, max(own_maxima(chunk), own_maxima(chunk + 4)));
    }
    return all_sum(U64(u32(largest(most) > key), 0)).x >= k;
}

// Whether FEW tokens seem to have the share `top_p` of the mass. The head is the parts' maxima that
// weigh at least 2^-10 of the best. The tail is the other maxima, and twice what the sample shows
// of the tokens that are no maxima. A sampled token stands for hundreds, so one that weighs 2^-7 of
// the best settles it at once.
fn looks_peaked(s: Sequence, best: u32, sample: Entry, best_sampled: u32) -> bool {
    let rate = 2.88539008 / clamp(bitcast<f32>(s.temperature), 0x1p-20f, 0x1p20f);
    if rough_weights(vec4u(best_sampled), best, rate).x > 0x1p-7f {
        return false;
    }
    let id = id_of(sample);
    let its_maximum = maxima[maximum_at(id / CHUNK, true) - thread + id / 4 % THREADS];
    var sums = vec3f(); // the head's number and mass, and the tail's mass
    var next = own_maxima(0);
    for (var chunk = 0u; chunk < chunk_count(); chunk += 4) {
        let weights = rough_weights(next, best, rate);
        next = own_maxima(chunk + 4);
        let is_head = step(vec4f(0x1p-10f), weights);
        sums += vec3f(dot(is_head, vec4f(1)), dot(is_head, weights), dot(1 - is_head, weights));
    }
    let unseen = rough_weights(vec4u(select(0u, sample.y, sample.y < its_maximum)), best, rate).x;
    sums.z += 2 * unseen * f32(job.vocab / THREADS);
    let totals = vec4f(reduce(vec4u(vec3u(min(sums, vec3f(250)) * 0x1p16f), 0), true));
    let top_p = bitcast<f32>(s.top_p);
    return totals.x <= f32(FEW << 16) && totals.y * (1 - top_p) >= totals.z * top_p;
}
