// Applies the filters to a row whose statistics are known, and draws its token. A workgroup a row.
// #include sampling/parts/filters
// #include sampling/parts/merge_stats

const MASKED = true;
const LAST_BITS = CHUNK_BITS - 8; // of an id, which the last pass draws

@group(0) @binding(5) var<storage> summaries: array<ChunkStats>;
@group(0) @binding(6) var<storage, read_write> results: array<u32>;

var<workgroup> draw_bits: array<U64, 32>; // the stable draw's random bits, for each bit of the id

// The stable draw: walks a binary tree over the bins, whose numbers are the ids' bits from `bit`
// up. Each thread decides the fork whose right branch starts at its bin; then thread 0 follows the
// path.
fn descend(bit: u32) -> u32 {
    let level = countTrailingZeros(thread | (THREADS / 2));
    let width = 1u << level;
    let start = sum_before(max(thread, width) - width);
    let left = minus(sum_before(thread), start);
    let mass = minus(sum_before(thread + width), start);
    per_thread[thread] = select(width, 0u, less(high64(draw_bits[bit + level], mass), left));
    workgroupBarrier();
    if thread == 0 {
        var bin = 0u;
        for (var step = THREADS / 2; step != 0; step /= 2) {
            bin += per_thread[bin + step];
        }
        per_thread[0] = bin;
    }
    return workgroupUniformLoad(&per_thread[0]);
}

// Of the listed tokens that agree with `id` from `bit` up, the one with all their mass, or
// NO_TOKEN.
fn sole_token(kept: KeptSet, id: u32, bit: u32, mass: U64) -> u32 {
    let t = evaluate(kept, scratch[thread]);
    let is_there = thread < kept.count && t.is_kept && (id_of(t.entry) ^ id) >> bit == 0;
    return ~all_max(select(0u, ~id_of(t.entry), is_there && all(t.weight == mass)));
}

// Lists the tokens that differ from `id` in its last LAST_BITS bits alone.
fn list_neighbours(id: u32) -> u32 {
    let own = id + thread;
    if thread < 1 << LAST_BITS {
        let is_there = own < job.vocab && (allowed_from(own) & 1) != 0;
        scratch[thread] = select(ZERO, entry_of_token(min(own, job.vocab - 1)), is_there);
    }
    return 1 << LAST_BITS;
}

// Draws the id's 19 bits in up to three passes: 7 for its chunk, then 8, then 4. `by_chunks` says
// that chunk_mass is of the kept tokens, and so serves as the first pass's histogram.
fn draw_by_id(task: Task, given: KeptSet, u: U64, by_chunks: bool, chunk_mass: U64,
              has_buckets: bool) -> u32 {
    let s = task.sequence;
    if thread < 32 {
        draw_bits[thread] = philox(s.seed, task.position, U64(s.stream, thread));
    }
    var kept = given;
    var id = 0u;
    var goal = ZERO; // of an inverse CDF, once the total is known
    var top = select(19u, CHUNK_BITS, chunk_count() == 1);
    while top != 0 {
        let bit = min(max(top, 8) - 8 + u32(top > CHUNK_BITS), CHUNK_BITS);
        var total: U64;
        if by_chunks && top > CHUNK_BITS {
            total = prefix_sum(chunk_mass);
        } else {
            let span = U64(ALL >> (32 - ID_SHIFT - top), 0);
            if top == LAST_BITS && kept.count == UNLISTED {
                kept.count = list_neighbours(id);
            }
            let focus = focus_on_ends(kept, has_buckets && top > CHUNK_BITS);
            total = histogram(focus.kept, Axis(BY_ID, entry_of(0, id), span, ID_SHIFT + bit), false,
                              mass_in_chunk(thread, focus.whole));
        }
        var bin: u32;
        if s.draw == DRAW_STABLE {
            bin = descend(bit);
        } else {
            let crossed = crossing(select(goal, draw_goal(u, total), is_zero(goal)));
            bin = crossed.bin;
            goal = crossed.goal;
        }
        id += bin << bit;
        kept.chunks = vec2u(id / CHUNK, id / CHUNK + 1);
        top = bit;
        if kept.count != UNLISTED && bit != 0 {
            let sole = sole_token(kept, id, bit, minus(running[bin], sum_before(bin)));
            id = select(sole, id, sole == NO_TOKEN);
            top = select(0u, bit, sole == NO_TOKEN);
        }
    }
    return id;
}

fn write_wide(at: u32, value: U64) {
    results[at] = value.x;
    results[at + 1] = value.y;
}

struct Drawn {
    token: u32,
    u: U64,
}

fn choose(task: Task, best: u32, has_buckets: bool) -> Drawn {
    let s = task.sequence;
    var drawn = Drawn(NO_TOKEN, NO_UNIFORM);
    if is_positive(s.temperature) {
        drawn.u = draw_uniform(task);
    }
    var chunk_mass = ZERO;
    var whole = ZERO;
    if top_count(s) == 0 {
        chunk_mass = select(ZERO, summaries[summary_at(thread % chunk_count())].mass,
                            thread < chunk_count());
        whole = all_sum(chunk_mass);
    }
    let filtered = apply_filters(s, best, whole, drawn.u, has_buckets);
    let kept = filtered.kept;
    drawn.token = id_of(filtered.cutoff);
    if stages_of(s) >= DRAW_BY_ID {
        drawn.token = draw_by_id(task, kept, drawn.u, is_filtered_by_weight(stages_of(s)),
                                 chunk_mass, has_buckets);
    }
    // Each token's weight follows the ranked ones, with all bits set unless it is kept.
    for (var id = thread; job.lists_kept != 0 && id < job.vocab; id += THREADS) {
        let t = evaluate(kept, entry_of_token(id));
        let is_kept = t.is_kept && (allowed_from(id) & 1) != 0;
        let at = row * job.result_words + RANKED + 2 * (job.top + id);
        write_wide(at, select(LARGEST, t.weight, is_kept));
    }
    return drawn;
}

@compute @workgroup_size(THREADS)
fn main(@builtin(workgroup_id) group: vec3u, @builtin(local_invocation_index) index: u32) {
    thread = index;
    row = group.x;
    let task = tasks[group.x];
    let has_buckets = BUCKETS && tallies[verdict_at(group.x)] != 0;
    var stats = RowStats();
    if task.status == OK {
        stats = merge_stats(job.wants_raw != 0);
    }
    var drawn = Drawn(NO_TOKEN, NO_UNIFORM);
    if stats.best != 0 {
        drawn = choose(task, stats.best, has_buckets);
    }
    if thread == 0 {
        let at = row * job.result_words;
        results[at + TOKEN] = drawn.token;
        results[at + STATUS] = select(task.status, ERR_EMPTY, task.status == OK && stats.best == 0);
        results[at + FLAGS] = select(0u, FLAG_NAN, stats.nan);
        if job.wants_raw != 0 {
            let key = entry_of_token(min(drawn.token, job.vocab - 1)).y;
            results[at + LOGPROB] = logprob_of(select(0u, key, stats.best != 0), stats);
        }
        write_wide(at + UNIFORM, drawn.u);
    }
}
