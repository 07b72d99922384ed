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
fn histogram(kept: KeptSet, axis: Axis, counting: bool) -> U64 {
    atomicStore(&bins[thread][0], 0);
    atomicStore(&bins[thread][1], 0);
    workgroupBarrier();
    for (var visit = visit_from(kept, 0); visit.marks != 0; visit = visit_from(kept, visit.n + 1)) {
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
}

// The first bin whose running sum reaches the goal.
fn crossing(goal: U64) -> Crossing {
    let here = less(sum_before(thread), goal) && !less(running[thread], goal);
    let first = all_max4(select(vec4u(), vec4u(minus(goal, sum_before(thread)), thread, 0), here));
    return Crossing(first.z, first.xy);
}

// Whether the goal is reached only at the last token of its bin, to which `kept` has been narrowed:
// so it is if the excess is below the bin's least weight. The histogram may lack tokens beyond
// kept.max_gap, but under top-p a bin with such light tokens has a large excess.
//
// No token of the bin has a larger gap than its edge, but one can weigh a little less. A weight is
// 2^(44 - gap) with a relative error below 2^-23 (see the fit in rules/weight.h), and is then
// rounded down. So two weights are out of order by less than 2^-22 of their size, plus 1. The
// margin is four times that share. Where it is too wide, the only cost is a further pass.
fn ends_bin(kept: KeptSet, crossed: Crossing) -> bool {
    let lightest = weight_of(gap_of(kept.weigher, kept.least.y));
    let spare = minus(minus(running[crossed.bin], sum_before(crossed.bin)), crossed.goal);
    let ends = less(plus(spare, plus(shift_right(lightest, 20), U64(1, 0))), lightest);
    return all_max(u32(ends)) != 0;
}

// The position of the kept token at which the running sum reaches the goal; 0 if it never does. No
// key is above `best`. Each pass over the row settles 8 bits of the position. If `loose`, which is
// for a mass by rank, any position between that token and the next may be returned.
fn cutoff_in_row(given: KeptSet, order: u32, best: u32, given_goal: U64, counting: bool,
             loose: bool) -> U64 {
    var kept = given;
    var goal = given_goal;
    let by_key = order == BY_RANK || order == BY_SCORE;
    let finest = select(32u, ID_SHIFT, order == BY_RANK || order == BY_RANK_AT_EDGE);
    var axis = Axis(order, LARGEST, LARGEST, 0);
    if by_key {
        axis.high.y = best;
        axis.span = minus(axis.high, kept.least);
    }
    var is_reached = true;
    while is_reached && axis.shift != finest {
        axis.shift = max(bit_length(axis.span), finest + 8) - 8;
        is_reached = !less(histogram(kept, axis, counting), goal);
        let crossed = crossing(goal);
        goal = crossed.goal;
        axis.high = minus(axis.high, shift_left(U64(crossed.bin, 0), axis.shift));
        axis.span = lesser(minus(shift_left(U64(1, 0), axis.shift), U64(1, 0)), axis.high);
        if by_key {
            kept.least = greater(kept.least, minus(axis.high, axis.span));
            kept.most = axis.high.y;
        }
        if loose && is_reached && ends_bin(kept, crossed) {
            return kept.least;
        }
    }
    return select(ZERO, axis.high, is_reached);
}
