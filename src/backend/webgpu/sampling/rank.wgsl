// Top-k of a row whose statistics are known, sorted by counting. A workgroup a row.
// #include sampling/parts/cutoff
// #include sampling/parts/merge_stats

// If false, the mask is ignored: the tokens are the alternatives to a drawn one.
@id(0) override MASKED: bool;

const WEIGHS = false;
const LIST_CAPACITY = 1024u;

@group(0) @binding(5) var<storage> summaries: array<ChunkStats>;
@group(0) @binding(6) var<storage, read_write> results: array<u32>;

fn listed_entry(index: u32) -> Entry {
    return scratch[index];
}

// Lists the best k tokens, and usually a few more. Returns their number.
fn list_best(k: u32, best: u32) -> u32 {
    var kept = kept_from(threshold(k), Weigher());
    kept.count = compact(kept);
    if kept.count == UNLISTED {
        var search = search_of(kept, BY_RANK, best, U64(k, 0));
        while !is_zero(search.goal) {
            search = refine(search, BY_RANK, true, true);
        }
        kept.least = greater(kept.least, search.high);
        kept.count = compact(kept);
    }
    return kept.count;
}

@compute @workgroup_size(THREADS)
fn main(@builtin(workgroup_id) group: vec3u, @builtin(local_invocation_index) index: u32) {
    thread = index;
    row = group.x;
    let at = row * job.result_words;
    let k = tasks[group.x].top_count;
    var stats = RowStats();
    if tasks[group.x].status == OK && k != 0 {
        stats = merge_stats(job.wants_raw != 0);
    }
    var count = 0u;
    if stats.best != 0 {
        count = list_best(k, select(stats.raw_best, stats.best, MASKED));
    }

    for (var i = thread; i < count; i += THREADS) {
        let own = scratch[i];
        var rank = 0u;
        for (var j = 0u; j < count; j++) {
            rank += u32(less(own, scratch[j]));
        }
        if rank < k {
            let is_logprob = !MASKED || normalizes(tasks[row].flags);
            results[at + RANKED + rank] = id_of(own);
            results[at + RANKED + job.top + rank] =
                select(score_of(own.y), logprob_of(own.y, stats), is_logprob);
        }
    }
    for (var rank = count + thread; rank < k; rank += THREADS) {
        results[at + RANKED + rank] = NO_TOKEN;
        results[at + RANKED + job.top + rank] = MINUS_INFINITY;
    }
    if MASKED && thread == 0 {
        results[at + COUNT] = min(count, k);
        results[at + FLAGS] = select(0u, FLAG_NAN, stats.nan);
        results[at + BEST_RAW] = select(NO_TOKEN, stats.raw_id, tasks[row].status == OK);
    }
}
