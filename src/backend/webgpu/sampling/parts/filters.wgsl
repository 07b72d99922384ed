// Top-k, top-p, min-p and typical-p (docs/specification.md): from a row's scores to its KeptSet.
// #include sampling/parts/open_buckets
// #include sampling/parts/random

const WEIGHS = true;
const LIST_CAPACITY = THREADS;

// Only the list of open buckets can be longer than `scratch`.
fn listed_entry(index: u32) -> Entry {
    if BUCKETS && index >= SCRATCH_SIZE {
        return open_entry(index);
    }
    return scratch[index];
}

// The amount of listed token i, if it comes before `position`.
fn amount_before(i: u32, position: U64) -> U64 {
    return select(ZERO, scratch[THREADS + 2 * i + 1], less(position, scratch[THREADS + 2 * i]));
}

// The cutoff of a Search, for a short list. Each thread sums the tokens that come before its own.
// The bits of a position below ID_SHIFT are all set, so they can put equal ones in an order.
fn cutoff_in_list(kept: KeptSet, order: u32, goal: U64, counting: bool) -> U64 {
    let t = evaluate(kept, scratch[thread]);
    let position = position_of(kept, order, t);
    let own = position - U64(thread, 0);
    let counts = t.is_kept && thread < kept.count;
    let amount = select(ZERO, select(t.weight, U64(1, 0), counting), counts);
    scratch[THREADS + 2 * thread] = own;
    scratch[THREADS + 2 * thread + 1] = amount;
    workgroupBarrier();
    var sum = ZERO;
    for (var i = 0u; i < kept.count && counts; i += 4) {
        sum = plus(sum, plus(plus(amount_before(i, own), amount_before(i + 1, own)),
                             plus(amount_before(i + 2, own), amount_before(i + 3, own))));
    }
    let is_cutoff = less(sum, goal) && !less(plus(sum, amount), goal);
    return all_max4(vec4u(select(ZERO, position, is_cutoff), 0, 0)).xy;
}

// Shrinks the range of a search by rank or score to the open tokens in it. Among ties that spares
// the passes over bits that they share.
fn tighten(given: Search, order: u32) -> Search {
    var bounds = vec4u(); // the largest entry's two words, and the least's, inverted
    for (var i = thread; i < given.kept.count; i += THREADS) {
        let entry = listed_entry(i);
        if !less(entry, given.kept.least) && !less(given.high, entry) {
            bounds = max(bounds, vec4u(entry, ~entry));
        }
    }
    bounds = all_max4(bounds);
    var search = given;
    let is_tie = bounds.y == ~bounds.w;
    let highest = U64(select(ALL, bounds.x, is_tie && order == BY_RANK), bounds.y);
    search.high = lesser(given.high, highest);
    search.low = greater(given.low, U64(select(0u, ~bounds.z, is_tie), ~bounds.w));
    if is_tie && (order == BY_SCORE || bounds.x == ~bounds.z) {
        search.goal = ZERO;
    }
    return search;
}

// For a set that is not listed.
fn cutoff_in_row(given: Search, order: u32, counting: bool, loose: bool, has_buckets: bool) -> U64 {
    var search = given;
    var opens = BUCKETS && has_buckets;
    var share = Share();
    if opens {
        search = narrow(search, order, counting, &share);
    }
    while !is_zero(search.goal) {
        if opens {
            search.kept = open_buckets(search.kept, share).kept;
        }
        search = refine(search, order, counting, loose);
        if BUCKETS && has_buckets && order <= BY_SCORE && !is_zero(search.goal) {
            search = tighten(search, order);
        }
        // A bucket with a wide range of gaps opens many narrow ones, on the other side of the mean.
        opens = BUCKETS && has_buckets && order == BY_NEARNESS && search.kept.count > SCRATCH_SIZE;
        let nearness = nearness_bounds(search.kept);
        share.some &= nearness.x >= search.low.y;
        share.every |= share.some & (nearness.y > search.high.y);
    }
    return search.high;
}

struct Sums {
    mass: U64,
    mean_gap: u32, // weighted by mass; only for typical-p
}

// As lk_moment_mean().
fn mean_of(high: U64, low: U64, mass: U64) -> u32 {
    var rest = plus(high, U64(low.y, 0));
    var mean = 0u;
    for (var bit = 31; bit >= 0; bit--) {
        rest = shift_left(rest, 1) | U64((low.x >> u32(bit)) & 1, 0);
        let fits = !less(rest, mass);
        rest = minus(rest, select(ZERO, mass, fits));
        mean = 2 * mean + u32(fits);
    }
    return mean;
}

// Of the tokens in `kept`, and in the whole buckets.
fn sums_of(kept: KeptSet, whole_buckets: vec2u, with_mean: bool) -> Sums {
    var mass = ZERO;
    var moment = vec4u();
    if BUCKETS && is_among(whole_buckets) {
        mass = bucket.mass;
        if with_mean {
            moment = bucket_moment();
        }
    }
    for (var visit = Visit(); advance(kept, &visit);) {
        for (var marks = visit.marks; marks != 0; marks &= marks - 1) {
            let t = evaluate(kept, entry_at(kept, visit, marks));
            let weight = select(ZERO, t.weight, t.is_kept);
            mass = plus(mass, weight);
            moment = add_moments(moment, moment_of(weight, t.gap));
        }
    }
    var sums = Sums(all_sum(mass), 0);
    if with_mean {
        sums.mean_gap = mean_of(all_sum(moment.xy), all_sum(moment.zw), sums.mass);
    }
    return sums;
}

struct Filtered {
    kept: KeptSet,
    cutoff: Entry, // of the last stage: the drawn token, unless the draw is by id
}

// `whole` is the mass of all candidates, which is not needed under top-k. `u` is the uniform.
//
// Compilers inline every call, and a selection for each filter would make the shader long and slow.
// So the filters are stages of one loop, whose body may list the kept tokens, sum them, and find a
// cutoff.
fn apply_filters(s: Sequence, best: u32, whole: U64, u: U64, has_buckets: bool) -> Filtered {
    let k = top_count(s);
    let exact = !is_positive(s.temperature) || s.top_k_exact != 0;
    var stages = stages_of(s);
    var kept = kept_from(0, weigher_of(s.temperature, best));
    var few_from = ZERO; // a cutoff below this leaves too many tokens for the list
    if BUCKETS && has_buckets {
        few_from = read_bucket(kept.weigher, best);
    }
    // Top-p usually keeps few tokens, so it first tries those.
    let tries_few = (stages & (TOP_K | MIN_KEEP | TOP_P)) == TOP_P && !has_buckets;
    // The set may have shrunk since the last compact().
    var is_tighter = (k != 0 && !has_buckets) || tries_few;
    if is_tighter {
        kept.least.y = max(threshold(select(k, FEW, tries_few)), 1);
    }
    var exempt = LARGEST;
    var pivot = 0u;
    var cutoff = ZERO;

    while stages != 0 {
        let stage = stages & (0 - stages);
        stages ^= stage;
        if is_tighter && kept.count == UNLISTED && stage != MIN_P {
            kept.count = compact(kept);
            is_tighter = false;
        }
        var sums = Sums();
        if (stage & (TYPICAL_P | DRAW_BY_RANK)) != 0 ||
           (stage == TOP_P && (k != 0 || kept.count != UNLISTED)) {
            let focus = focus_on_ends(kept, has_buckets);
            sums = sums_of(focus.kept, focus.whole, stage == TYPICAL_P);
        }

        var order = BY_RANK;
        var goal = U64(select(s.min_keep, k, stage == TOP_K), 0);
        var max_gap = kept.max_gap;
        if stage == TOP_K {
            order = select(BY_SCORE, BY_RANK, exact);
        } else if stage == TOP_P {
            let total = select(whole, sums.mass, k != 0);
            goal = share_of_mass(s.top_p, total);
            if tries_few && less(sums.mass, goal) {
                kept = kept_from(0, kept.weigher);
            }
            // Skip tokens lighter than (total - goal) / vocab: even all of them weigh too little.
            max_gap = max_gap_for(shift_right(minus(total, goal), bit_length(U64(job.vocab, 0))));
        } else if stage == TYPICAL_P {
            kept.mean = sums.mean_gap;
            order = BY_NEARNESS;
            goal = share_of_mass(s.typical_p, sums.mass);
        } else if stage == DRAW_BY_RANK {
            goal = draw_goal(u, sums.mass);
        } else if stage > TYPICAL_P {
            order = select(BY_NEARNESS, BY_RANK_AT_EDGE, stage == TYPICAL_TIES);
        }

        let counting = (stage & (TOP_P | TYPICAL_P | DRAW_BY_RANK)) == 0;
        let has_cutoff = (stage & (MIN_P | DRAW_BY_ID)) == 0;
        if has_cutoff && kept.count != UNLISTED {
            cutoff = cutoff_in_list(kept, order, goal, counting);
        } else if has_cutoff {
            var search = search_of(kept, order, best, goal);
            search.kept.max_gap = max_gap;
            let loose = order == BY_RANK && stage != DRAW_BY_RANK && is_positive(s.temperature);
            cutoff = cutoff_in_row(search, order, counting, loose, has_buckets);
        }

        if stage == TOP_K {
            kept.least = greater(kept.least, Entry(select(0u, cutoff.x, exact), cutoff.y));
        } else if stage == MIN_KEEP {
            exempt = cutoff;
        } else if stage == TOP_P {
            kept.least = greater(kept.least, lesser(cutoff, exempt));
        } else if stage == MIN_P {
            kept.least_weight = scaled(s.min_p, 44);
            kept.max_gap = max_gap_for(kept.least_weight);
            kept.exempt = exempt;
        } else if stage == TYPICAL_P {
            pivot = cutoff.y;
            kept.edge = select(pivot, 0u, (stages & TYPICAL_MIN_KEEP) != 0);
        } else if stage == TYPICAL_MIN_KEEP {
            kept.edge = min(cutoff.y, pivot);
            stages |= u32(cutoff.y < pivot) * TYPICAL_TIES;
        } else if stage == TYPICAL_TIES {
            kept.least_at_edge = cutoff;
        }
        let may_fit = select(!is_filtered_by_weight(stages_of(s)), less(few_from, kept.least),
                             has_buckets);
        is_tighter |= (stage & (TOP_K | TOP_P | MIN_P)) != 0 && may_fit;
    }
    return Filtered(kept, cutoff);
}
