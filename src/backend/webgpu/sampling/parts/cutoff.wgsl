// Radix selection: finds the token at which a running count or mass reaches a goal, with no sort.
// #include sampling/parts/kept_set
// #include runtime/parts/prefix_sum

// A token's *position* is its sort key in one of these orders. Larger positions come first.
const BY_RANK = 0u;
const BY_SCORE = 1u; // equal scores go together
const BY_ID = 2u;
const BY_NEARNESS = 3u;
const BY_RANK_AT_EDGE = 4u; // by rank among the tokens at kept.edge, after all that are nearer

fn position_of(kept: KeptSet, order: u32, t: Token) -> U64 {
    switch order {
        case BY_SCORE: {
            return U64(ALL, t.entry.y);
        }
        case BY_ID: {
            return U64(t.entry.x, 0);
        }
        case BY_NEARNESS: {
            return U64(ALL, t.nearness);
        }
        default: {
            return select(t.entry, LARGEST, order == BY_RANK_AT_EDGE && t.nearness > kept.edge);
        }
    }
}

// Maps the positions from `high` down to `high - span` to a bin for each thread.
struct Axis {
    order: u32,
    high: U64,
    span: U64,
    shift: u32,
}

var<workgroup> bins: array<array<atomic<u32>, 2>, THREADS>;

// Bins the kept tokens' weights or counts, leaves prefix sums in `running`, and returns the total.
// This thread's bin starts with `head_start`.
fn histogram(kept: KeptSet, axis: Axis, counting: bool, head_start: U64) -> U64 {
    atomicStore(&bins[thread][0], head_start.x);
    atomicStore(&bins[thread][1], head_start.y);
    workgroupBarrier();
    for (var visit = Visit(); advance(kept, &visit);) {
        for (var marks = visit.marks; marks != 0; marks &= marks - 1) {
            let t = evaluate(kept, entry_at(kept, visit, marks));
            let distance = minus(axis.high, position_of(kept, axis.order, t));
            if t.is_kept && !less(axis.span, distance) {
                let bin = shift_right(distance, axis.shift).x;
                let amount = select(t.weight, U64(1, 0), counting);
                let carried = plus(U64(atomicAdd(&bins[bin][0], amount.x), 0), amount).y;
                if carried != 0 {
                    atomicAdd(&bins[bin][1], carried);
                }
            }
        }
    }
    workgroupBarrier();
    return prefix_sum(U64(atomicLoad(&bins[thread][0]), atomicLoad(&bins[thread][1])));
}

struct Crossing {
    bin: u32,
    goal: U64, // what is left of the goal at the start of that bin
    excess: U64, // over the goal, at its end
}

var<workgroup> crossed_at: Crossing;

// The first bin whose running sum reaches the goal, which is from 1 to the total.
fn crossing(goal: U64) -> Crossing {
    if less(sum_before(thread), goal) && !less(running[thread], goal) {
        crossed_at =
            Crossing(thread, minus(goal, sum_before(thread)), minus(running[thread], goal));
    }
    return workgroupUniformLoad(&crossed_at);
}

// Whether the goal is reached only at the last token of its bin, to which `kept` has been narrowed:
// so it is if the excess is below the least amount of a token there. A larger gap never has a
// larger weight. The histogram may lack tokens beyond kept.max_gap, but under top-p a bin with such
// light tokens has a large excess.
fn ends_bin(kept: KeptSet, crossed: Crossing, counting: bool) -> bool {
    let lightest = weight_of(gap_of(kept.weigher, kept.least.y));
    return less(crossed.excess, select(lightest, U64(1, 0), counting));
}

// The search for a *cutoff*: the position of the kept token at which a running sum reaches a goal,
// or 0 if it never does. It lies from `low` to `high`, and `goal` is what is left of the goal at
// `high`. Once the goal is 0, `high` is the cutoff.
struct Search {
    kept: KeptSet,
    high: U64,
    low: U64,
    goal: U64,
}

// No key is above `best`.
fn search_of(kept: KeptSet, order: u32, best: u32, goal: U64) -> Search {
    if order <= BY_SCORE {
        return Search(kept, Entry(ALL, best), kept.least, goal);
    }
    return Search(kept, LARGEST, ZERO, goal);
}

// A pass over the tokens, which settles 8 bits of the position. If `loose`, which is for BY_RANK,
// any position between the token and the next may be taken for the cutoff.
fn refine(given: Search, order: u32, counting: bool, loose: bool) -> Search {
    var search = given;
    let finest = select(32u, ID_SHIFT, order == BY_RANK || order == BY_RANK_AT_EDGE);
    let span = minus(given.high, lesser(given.low, given.high));
    let shift = max(bit_length(span), finest + 8) - 8;
    let axis = Axis(order, given.high, span, shift);
    if less(histogram(given.kept, axis, counting, ZERO), given.goal) {
        return Search(given.kept, ZERO, ZERO, ZERO);
    }
    let crossed = crossing(given.goal);
    search.goal = select(crossed.goal, ZERO, shift == finest);
    search.high = minus(given.high, shift_left(U64(crossed.bin, 0), shift));
    let width = minus(shift_left(U64(1, 0), shift), U64(1, 0));
    search.low = greater(given.low, minus(search.high, lesser(width, search.high)));
    if order <= BY_SCORE {
        search.kept.least = greater(given.kept.least, search.low);
        search.kept.most = search.high.y;
    }
    if loose && shift != finest && ends_bin(search.kept, crossed, counting) {
        return Search(given.kept, search.kept.least, ZERO, ZERO);
    }
    return search;
}
