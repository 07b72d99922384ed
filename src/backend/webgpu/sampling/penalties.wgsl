// Sequence biases, repetition penalties and bans, applied to `scores` in place. A row may have any
// number of workgroups: each reads all the lists, and changes only its own range of tokens.
// #include sampling/parts/eos
// #include sampling/parts/merge_stats
// #include sampling/parts/mask
// #include runtime/parts/prefix_sum

@group(0) @binding(3) var<storage, read_write> scores: array<atomic<u32>>;
@group(0) @binding(5) var<storage> summaries: array<ChunkStats>;
@group(0) @binding(6) var<storage> pool: array<u32>;
// A counter for each score. Each use first clears the ones that it needs.
@group(0) @binding(7) var<storage, read_write> tallies: array<atomic<u32>>;

var<private> own_ids: vec2u; // the first, and the one after the last

fn is_own(id: u32) -> bool {
    return id >= own_ids.x && id < own_ids.y;
}

fn history_count(s: Sequence) -> u32 {
    return s.prompt_count + s.generated;
}

fn history_ends_with(s: Sequence, ids: u32, count: u32) -> bool {
    let tail = s.history + history_count(s) - count;
    for (var i = count; i > 0; i--) {
        if pool[ids + i - 1] != pool[tail + i - 1] {
            return false;
        }
    }
    return true;
}

struct Round {
    length: u32, // of this thread's token sequence
    id: u32, // its last token if the rest matches the history and is_own(), else NO_TOKEN
}

// Gives each thread a sequence of the list, from number `first` on. Moves `ids` past them.
fn next_round(s: Sequence, list: PackedList, first: u32, ids: ptr<function, u32>) -> Round {
    var length = 0u;
    if first + thread < list.count {
        length = pool[list.lengths + first + thread];
    }
    let total = prefix_sum(U64(length, 0)).x;
    let own = *ids + sum_before(thread).x;
    *ids += total;
    let matches = length == 1 ||
        (length != 0 && length <= history_count(s) && history_ends_with(s, own, length - 1));
    if matches && is_own(pool[own + length - 1]) {
        return Round(length, pool[own + length - 1]);
    }
    return Round(length, NO_TOKEN);
}

var<workgroup> named: array<u32, THREADS>;

// Three stages: clear each token's tally, sum its biases there in list order, add that to its
// score.
fn add_biases(s: Sequence) {
    for (var stage = 0; stage < 3; stage++) {
        var ids = s.biased.ids;
        for (var first = 0u; first < s.biased.count; first += THREADS) {
            let id = next_round(s, s.biased, first, &ids).id;
            named[thread] = id;
            workgroupBarrier();
            // If several threads of a round name one token, the first acts for all.
            var acts = id != NO_TOKEN;
            for (var i = 0u; acts && i < thread; i++) {
                acts = named[i] != id;
            }
            if acts {
                let at = score_at(id);
                var sum = select(atomicLoad(&tallies[at]), 0u, stage == 0);
                for (var i = thread; stage == 1 && i < min(THREADS, s.biased.count - first); i++) {
                    if named[i] == id {
                        sum = add(sum, pool[s.biases + first + i]);
                    }
                }
                if stage == 2 {
                    atomicStore(&scores[at], score_add(atomicLoad(&scores[at]), sum));
                }
                atomicStore(&tallies[at], select(sum, 0u, stage == 2));
            }
            storageBarrier();
        }
    }
}

// As lk_penalize_repeat().
fn penalized(s: Sequence, given: Bits, generated: u32, stats: RowStats) -> Bits {
    var x = given;
    if s.repetition_penalty != ONE {
        let flags = tasks[row].flags;
        let moves = normalizes(flags) && (flags & TASK_PENALIZES_LOGITS) == 0 && !is_banned(x);
        x = score_penalize(select(x, logprob_of(key_of(x), stats), moves), s.repetition_penalty);
        if moves {
            x = add(add(x, stats.log_sum), score_of(stats.raw_best));
        }
    }
    if generated != 0 && magnitude(s.frequency_penalty) != 0 {
        x = score_add(x, multiply(float_of(generated), s.frequency_penalty) ^ SIGN);
    }
    if generated != 0 && magnitude(s.presence_penalty) != 0 {
        x = score_add(x, s.presence_penalty ^ SIGN);
    }
    return x;
}

// The terms of lk_penalty_term(): the counted tokens, then the history from position `first` on.
struct Terms {
    first: u32,
    count: u32,
}

fn term_id(s: Sequence, terms: Terms, i: u32) -> u32 {
    let at = min(i, terms.count - 1);
    let word = select(s.history + terms.first + at - s.counted, s.counts + 2 * at, at < s.counted);
    return select(NO_TOKEN, pool[word], at == i);
}

fn term_generated(s: Sequence, terms: Terms, i: u32) -> u32 {
    if i < s.counted {
        return pool[s.counts + 2 * i + 1];
    }
    return u32(terms.first + i - s.counted >= s.prompt_count);
}

fn mark_four(s: Sequence, terms: Terms, i: u32) -> u32 {
    return u32(is_own(term_id(s, terms, i))) | (u32(is_own(term_id(s, terms, i + THREADS))) << 1) |
           (u32(is_own(term_id(s, terms, i + 2 * THREADS))) << 2) |
           (u32(is_own(term_id(s, terms, i + 3 * THREADS))) << 3);
}

// Bit n says whether term i + n THREADS is_own(). Few are, so the threads take theirs together.
fn mark_terms(s: Sequence, terms: Terms, i: u32) -> u32 {
    var marks = 0u;
    for (var n = 0u; n < 32 && i + n * THREADS < terms.count; n += 8) {
        let at = i + n * THREADS;
        marks |= (mark_four(s, terms, at) | (mark_four(s, terms, at + 4 * THREADS) << 4)) << n;
    }
    return marks;
}

// Three stages: clear each token's tally, count its uses, let one thread apply the penalties.
fn penalize_repeats(s: Sequence, stats: RowStats) {
    const SEEN = SIGN;
    let first = select(0u, history_count(s) - min(s.penalty_window, history_count(s)),
                       s.penalty_window != 0);
    let terms = Terms(first, s.counted + history_count(s) - first);
    for (var stage = 0; stage < 3; stage++) {
        for (var start = thread; start < terms.count; start += 32 * THREADS) {
            for (var marks = mark_terms(s, terms, start); marks != 0; marks &= marks - 1) {
                let i = start + countTrailingZeros(marks) * THREADS;
                let at = score_at(term_id(s, terms, i));
                if stage == 0 {
                    atomicStore(&tallies[at], 0);
                } else if stage == 1 {
                    atomicOr(&tallies[at], SEEN);
                    atomicAdd(&tallies[at], term_generated(s, terms, i));
                } else {
                    let old = atomicLoad(&scores[at]);
                    let count = atomicExchange(&tallies[at], 0);
                    if count != 0 {
                        atomicStore(&scores[at], penalized(s, old, count ^ SEEN, stats));
                    }
                }
            }
        }
        storageBarrier();
    }
}

fn ban(id: u32) {
    if is_own(id) && !is_nan(atomicLoad(&scores[score_at(id)])) {
        atomicStore(&scores[score_at(id)], MINUS_INFINITY);
    }
}

fn ban_sequences(s: Sequence) {
    var ids = s.banned.ids;
    for (var first = 0u; first < s.banned.count; first += THREADS) {
        let own = next_round(s, s.banned, first, &ids);
        if own.length > 1 || !is_eos(s, own.id) {
            ban(own.id);
        }
    }
    storageBarrier();
}

// ---- The bans on an early EOS and on n-grams, which are lifted if a guard's mask needs it ----

fn ban_count(task: Task, ngrams: bool) -> u32 {
    let s = task.sequence;
    if !ngrams {
        return select(0u, s.eos_count, bans_eos(task));
    }
    let applies = s.no_repeat_ngram != 0 && s.no_repeat_ngram <= history_count(s);
    return select(0u, history_count(s) - s.no_repeat_ngram + 1, applies);
}

fn banned_id(s: Sequence, ngrams: bool, i: u32) -> u32 {
    if !ngrams {
        return pool[s.eos_ids + i];
    }
    let start = s.history + i;
    let length = s.no_repeat_ngram - 1;
    return select(NO_TOKEN, pool[start + length], history_ends_with(s, start, length));
}

fn is_candidate(id: u32) -> bool {
    return (allowed_from(id) & 1) != 0 && !is_banned(atomicLoad(&scores[score_at(id)]));
}

// The candidates, counted only until they are sure to be more than `most`.
fn count_candidates(most: u32) -> u32 {
    var count = 0u;
    for (var word = 32 * thread; word < job.vocab && count <= most; word += 32 * THREADS) {
        for (var bits = allowed_from(word); bits != 0 && count <= most; bits &= bits - 1) {
            let id = word + countTrailingZeros(bits);
            count += u32(id < job.vocab && is_candidate(id));
        }
    }
    return all_sum(U64(count, 0)).x;
}

fn would_leave_nothing(s: Sequence, ngrams: bool, count: u32) -> bool {
    var lost = 0u;
    for (var stage = 0u; stage < 2; stage++) {
        for (var i = thread; i < count; i += THREADS) {
            let id = banned_id(s, ngrams, i);
            if id < job.vocab && is_candidate(id) {
                lost += stage & ~atomicExchange(&tallies[score_at(id)], stage);
            }
        }
        storageBarrier();
    }
    let all_lost = all_sum(U64(lost, 0)).x;
    return count_candidates(all_lost) == all_lost;
}

@compute @workgroup_size(THREADS)
fn main(@builtin(workgroup_id) group: vec3u, @builtin(num_workgroups) grid: vec3u,
        @builtin(local_invocation_index) index: u32) {
    thread = index;
    row = group.x;
    let task = tasks[group.x];
    let s = task.sequence;
    if task.status != OK || !has_penalties(task) {
        return;
    }
    // Whether bans yield depends on all the penalised scores, so then one workgroup takes the row.
    let yields = (task.flags & TASK_YIELDS) != 0 && (bans_eos(task) || s.no_repeat_ngram != 0);
    let sharing = select(grid.y, 1u, yields);
    if group.y >= sharing {
        return;
    }
    own_ids = vec2u(group.y, group.y + 1) * job.vocab / sharing;
    add_biases(s);
    if penalizes_repeats(s) {
        penalize_repeats(s, merge_stats(normalizes(task.flags)));
    }
    ban_sequences(s);
    // This comes to the same as trying again after each lk_yield_bans().
    for (var kind = 0; kind < 2; kind++) {
        let count = ban_count(task, kind == 1);
        if yields && count != 0 && would_leave_nothing(s, kind == 1, count) {
            break;
        }
        storageBarrier();
        for (var i = thread; i < count; i += THREADS) {
            ban(banned_id(s, kind == 1, i));
        }
        storageBarrier();
    }
}
