// The selection of a beam step, as lk_search_advance(), by the workgroup of each search's first
// beam. One thread sorts each beam's candidates. Thread 0 then merges the lists into new beams and
// finished hypotheses.
// #include runtime/parts/workgroup
// #include sampling/parts/score
// #include beam/parts/search

@group(0) @binding(1) var<storage> sequences: array<Input>;
@group(0) @binding(2) var<storage, read_write> searches: array<u32>;
@group(0) @binding(3) var<storage, read_write> candidates: array<u32>;
@group(0) @binding(4) var<storage, read_write> tokens: array<u32>;
@group(0) @binding(5) var<storage, read_write> parents: array<u32>;

// #const LK_BEAM_ NO_POOL
// #const LK_ EARLY_STOPPING_TRUE EARLY_STOPPING_NEVER

var<workgroup> beams: array<Hypothesis, THREADS>; // before this step
var<workgroup> counts: array<u32, THREADS>;
var<workgroup> taken: array<u32, THREADS>;
var<workgroup> heads: array<u32, THREADS>; // the key of each beam's next candidate, or 0

var<private> item: Item;
var<private> first_input: u32;
var<private> divisor: Bits; // times 2^divisor_exponent, as it can be past the range of f32
var<private> divisor_exponent: i32;

fn keeps_finished() -> bool {
    return (rules.flags & NO_POOL) == 0;
}

fn set_divisor(length: u32) {
    let base = f32(length) + f32(item.length_offset);
    let power = log2(base) * rules.length_penalty;
    let is_plain = rules.length_penalty == 1;
    divisor = bitcast<u32>(select(exp2(fract(power)), base, is_plain));
    divisor_exponent = select(i32(floor(power)), 0, is_plain);
}

fn normalize_total(total: Bits) -> Bits {
    return divide_scaled(total, divisor, divisor_exponent);
}

fn rank_key(x: Bits) -> u32 {
    return order_of(select(x, 0u, x == SIGN));
}

// An lk_candidate: x is the token, y its log-probability, z whether it is an EOS, w its rank_key().
fn read_candidate(beam: u32, rank: u32) -> vec4u {
    let at = candidate_at(beam, rank);
    return vec4u(candidates[at], candidates[at + 1], candidates[at + 2], candidates[at + 3]);
}

fn write_candidate(beam: u32, rank: u32, c: vec4u) {
    for (var i = 0u; i < 4; i++) {
        candidates[candidate_at(beam, rank) + i] = c[i];
    }
}

// Gives the candidates of this thread's beam their keys, and sorts them. Returns their number.
fn sort_candidates(beam: Hypothesis) -> u32 {
    if !in_use(beam) || beam.finish != FINISH_NONE {
        write_candidate(thread, 0, vec4u(beam.last.token, 0, 1, rank_key(beam.score)));
        return u32(in_use(beam));
    }
    let count = candidates[candidates_at(thread)];
    let most_going = select(rules.beams, ALL, magnitude(rules.diversity_rate) == 0);
    var rank = 0u;
    for (var going = 0u; rank < count && going < most_going; rank++) {
        var c = read_candidate(thread, rank);
        going += u32(c.z == 0 || !keeps_finished());
        let key = add(add(beam.total, c.y), multiply(rules.diversity_rate, float_of(rank)));
        c.w = rank_key(select(normalize_total(key), key, keeps_finished()));
        var place = rank;
        for (; place > 0; place--) {
            let above = read_candidate(thread, place - 1);
            if !less(U64(~above.x, above.w), U64(~c.x, c.w)) {
                break;
            }
            write_candidate(thread, place, above);
        }
        write_candidate(thread, place, c);
    }
    return rank;
}

fn write_backpointer(at: u32, back: Backpointer) {
    searches[at] = back.token;
    searches[at + 1] = back.parent;
    searches[at + 2] = back.logprob;
}

fn write_hypothesis(at: u32, hyp: Hypothesis) {
    write_backpointer(at, hyp.last);
    searches[at + 3] = hyp.length;
    searches[at + 4] = hyp.total;
    searches[at + 5] = hyp.score;
    searches[at + 6] = hyp.finish;
}

fn report(beam: u32, back: Backpointer) {
    tokens[first_input + beam] = back.token;
    parents[first_input + beam] = first_input + back.parent;
}

fn place_beam(beam: u32, hyp: Hypothesis, back: Backpointer) {
    write_hypothesis(beam_at(beam), hyp);
    write_backpointer(backpointer_at(item.steps, beam), back);
    report(beam, back);
}

fn finished_key(place: u32) -> u32 {
    return rank_key(read_hypothesis(finished_at(place)).score);
}

fn add_finished(hyp: Hypothesis) {
    var place = min(item.finished_count, rules.beams - 1);
    if item.finished_count == rules.beams && rank_key(hyp.score) <= finished_key(place) {
        return;
    }
    item.finished_count = place + 1;
    for (; place > 0 && finished_key(place - 1) < rank_key(hyp.score); place--) {
        write_hypothesis(finished_at(place), read_hypothesis(finished_at(place - 1)));
    }
    write_hypothesis(finished_at(place), hyp);
}

// The beam whose next candidate is the best, or ALL.
fn best_beam() -> u32 {
    var best = U64(ALL, 0);
    for (var beam = 0u; beam < rules.beams; beam++) {
        best = select(best, U64(beam, heads[beam]), heads[beam] > best.y);
    }
    return best.x;
}

fn take_candidate(parent: u32) -> Hypothesis {
    let c = read_candidate(parent, taken[parent]);
    taken[parent]++;
    let next = min(taken[parent], counts[parent] - 1);
    heads[parent] = select(0u, read_candidate(parent, next).w, next == taken[parent]);
    let beam = beams[parent];
    if beam.finish != FINISH_NONE {
        return beam;
    }
    let total = add(beam.total, c.y);
    let ends = select(FINISH_NONE, FINISH_LENGTH, beam.length + 1 == item.max_tokens);
    return Hypothesis(Backpointer(c.x, parent, c.y), beam.length + 1, total, normalize_total(total),
                      select(ends, FINISH_EOS, c.z != 0));
}

// Decides whether the item is done. `best_total` is the best among the running beams.
fn end_step(count: u32, best_total: Bits) {
    item.steps++;
    item.done = u32(best_total == MINUS_INFINITY);
    if count == 0 && item.finished_count == 0 {
        item.status = ERR_EMPTY;
    }
    if item.done != 0 || item.finished_count < rules.beams {
        return;
    }
    if rules.early_stopping == EARLY_STOPPING_NEVER && rules.length_penalty > 0 {
        set_divisor(item.max_tokens);
    }
    item.done = u32(rules.early_stopping == EARLY_STOPPING_TRUE ||
                    rank_key(normalize_total(best_total)) <= finished_key(item.finished_count - 1));
}

fn merge() {
    let by_rank = keeps_finished() && item.steps + 1 == item.max_tokens;
    var count = 0u;
    var best_total = MINUS_INFINITY;
    for (var rank = 0u; select(count, rank, by_rank) < rules.beams; rank++) {
        let parent = best_beam();
        if parent == ALL {
            break;
        }
        let hyp = take_candidate(parent);
        if hyp.finish != FINISH_NONE && keeps_finished() {
            if rank < rules.beams {
                add_finished(hyp);
            }
            continue;
        }
        let frozen = beams[parent].finish != FINISH_NONE;
        place_beam(count, hyp,
                   Backpointer(hyp.last.token, parent, select(hyp.last.logprob, 0u, frozen)));
        count++;
        if hyp.finish == FINISH_NONE && rank_key(hyp.total) > rank_key(best_total) {
            best_total = hyp.total;
        }
    }
    for (var beam = count; beam < rules.beams; beam++) {
        let back = Backpointer(0, beam, 0);
        place_beam(beam, Hypothesis(back, 0, MINUS_INFINITY, 0, FINISH_NONE), back);
    }
    end_step(count, best_total);
}

@compute @workgroup_size(THREADS)
fn main(@builtin(workgroup_id) group: vec3u, @builtin(local_invocation_index) index: u32) {
    thread = index;
    first_input = group.x;
    if sequences[group.x].search == NO_SEARCH || sequences[group.x].beam != 0 {
        return;
    }
    open_search(sequences[group.x]);
    item = read_item();
    set_divisor(item.steps + 1);
    if thread < rules.beams && item.done == 0 && selects_on_device() {
        beams[thread] = read_hypothesis(beam_at(thread));
        counts[thread] = sort_candidates(beams[thread]);
        taken[thread] = 0;
        heads[thread] = select(read_candidate(thread, 0).w, 0u, counts[thread] == 0);
    }
    storageBarrier();
    workgroupBarrier();
    if thread != 0 || !selects_on_device() {
        return;
    }

    for (var beam = 0u; beam < rules.beams && item.status == OK; beam++) {
        let status = candidates[candidates_at(beam) + 1];
        item.status = select(OK, status, runs(item, beams[beam]));
    }
    item.done |= u32(item.status != OK);
    if item.done == 0 {
        merge();
    } else {
        for (var beam = 0u; beam < rules.beams; beam++) {
            report(beam, Backpointer(0, beam, 0));
        }
    }
    let at = item_at();
    searches[at] = item.steps;
    searches[at + 3] = item.finished_count;
    searches[at + 4] = item.done;
    searches[at + 5] = item.status;
}
