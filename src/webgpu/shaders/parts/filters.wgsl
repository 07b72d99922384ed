// The filters of docs/specification.md.
// #include cut

const WEIGHS = true;
const LIST_CAPACITY = THREADS;

// Adds the amount of a list's token i to the sums of those ahead of a position, and through it.
fn add_listed(sums: vec4u, i: u32, position: Wide) -> vec4u {
    let other = room[THREADS + 2 * i];
    let amount = room[THREADS + 2 * i + 1];
    return vec4u(plus(sums.xy, select(ZERO, amount, less(position, other))),
                 plus(sums.zw, select(amount, ZERO, less(other, position))));
}

// As cut_crowd(). In a list each thread sums what comes before its own token.
fn cut(kept: Kept, order: u32, best: u32, goal: Wide, counting: bool) -> Wide {
    if kept.count == CROWD {
        return cut_crowd(kept, order, best, goal, counting);
    }
    let t = judge(kept, room[thread]);
    let own = position_of(kept, order, t);
    let counts = t.is_kept && thread < kept.count;
    room[THREADS + 2 * thread] = own;
    room[THREADS + 2 * thread + 1] = select(ZERO, select(t.weight, Wide(1, 0), counting), counts);
    workgroupBarrier();
    var sums = vec4u();
    for (var i = 0u; i < kept.count && counts; i += 4) {
        sums = add_listed(add_listed(sums, i, own), i + 1, own);
        sums = add_listed(add_listed(sums, i + 2, own), i + 3, own);
    }
    let is_cut = less(sums.xy, goal) && !less(sums.zw, goal);
    return all_max4(vec4u(select(ZERO, own, is_cut), 0, 0)).xy;
}

fn mass_of(kept: Kept) -> Wide {
    var mass = ZERO;
    for (var batch = batch_from(kept, 0); batch.marks != 0; batch = batch_from(kept, batch.n + 1)) {
        for (var marks = batch.marks; marks != 0; marks &= marks - 1) {
            let t = judge(kept, entry_at(kept, batch, marks));
            mass = plus(mass, select(ZERO, t.weight, t.is_kept));
        }
    }
    return all_sum(mass);
}

// As lk_moment_add() and lk_moment_mean().
fn mean_gap(kept: Kept, total: Wide) -> u32 {
    var high = ZERO;
    var low = ZERO;
    for (var batch = batch_from(kept, 0); batch.marks != 0; batch = batch_from(kept, batch.n + 1)) {
        for (var marks = batch.marks; marks != 0; marks &= marks - 1) {
            let t = judge(kept, entry_at(kept, batch, marks));
            let weight = select(ZERO, t.weight, t.is_kept);
            let part = product(weight.x, t.gap);
            high = plus(high, plus(product(weight.y, t.gap), Wide(part.y, 0)));
            low = plus(low, Wide(part.x, 0));
        }
    }
    low = all_sum(low);
    var rest = plus(all_sum(high), Wide(low.y, 0));
    var mean = 0u;
    for (var bit = 31; bit >= 0; bit--) {
        rest = shift_left(rest, 1) | Wide((low.x >> u32(bit)) & 1, 0);
        if !less(rest, total) {
            rest = minus(rest, total);
            mean |= 1u << u32(bit);
        }
    }
    return mean;
}

fn apply_typical_p(given: Kept, s: Sequence) -> Kept {
    var kept = given;
    let total = mass_of(kept);
    kept.mean = mean_gap(kept, total);
    let enough = Wide(s.min_keep, 0);
    let pivot = cut(kept, BY_NEARNESS, 0, share_of_mass(s.typical_p, total), false).y;
    var edge = pivot;
    if s.min_keep > 1 {
        edge = cut(kept, BY_NEARNESS, 0, enough, true).y;
    }
    kept.edge = min(edge, pivot);
    if edge < pivot { // the first min_keep reach farther, and at their edge rank decides
        kept.least_at_edge = cut(kept, BY_RANK_AT_EDGE, 0, enough, true);
    }
    return kept;
}

// Top-p as a rule keeps few tokens, so these are tried first.
const GUESS = THREADS / 2;

// `whole` is the mass of all candidates, which is not needed under top-k.
fn apply_filters(s: Sequence, best: u32, whole: Wide) -> Kept {
    let weigher = weigher_of(s.temperature, best);
    let greedy = !is_positive(s.temperature);
    let k = top_count(s);
    let cuts = !greedy && is_below_one(s.top_p);
    let guesses = k == 0 && cuts && s.min_keep == 1;
    var kept = kept_from(0, weigher);
    if k != 0 || guesses {
        kept = gather(kept_from(threshold(select(k, GUESS, guesses)), weigher));
    }
    if k != 0 {
        let exact = greedy || s.top_k_exact != 0;
        let last = cut(kept, select(BY_SCORE, BY_RANK, exact), best, Wide(k, 0), true);
        kept.least = greater(kept.least, Entry(select(0u, last.x, exact), last.y));
        kept = gather(kept);
    }
    if greedy {
        return kept;
    }

    var spared = LARGEST;
    if s.min_keep > 1 {
        spared = cut(kept, BY_RANK, best, Wide(s.min_keep, 0), true);
    }
    if cuts {
        var mass = ZERO;
        if k != 0 || kept.count != CROWD {
            mass = mass_of(kept);
        }
        let total = select(whole, mass, k != 0);
        let goal = share_of_mass(s.top_p, total);
        if guesses && less(mass, goal) {
            kept = kept_from(0, weigher);
        }
        // Tokens this light cannot make up the rest of the total, even all together.
        var heavy = kept;
        let light = shift_right(minus(total, goal), bit_length(Wide(job.vocab, 0)));
        heavy.reach = reach_of(light);
        kept.least = greater(kept.least, lesser(cut(heavy, BY_RANK, best, goal, false), spared));
    }
    if is_positive(s.min_p) {
        kept.least_weight = scaled(s.min_p, 44);
        kept.reach = reach_of(kept.least_weight);
        kept.spared = spared;
    }
    if cuts || is_positive(s.min_p) {
        kept = gather(kept);
    }
    if is_below_one(s.typical_p) {
        kept = apply_typical_p(kept, s);
    }
    return kept;
}
