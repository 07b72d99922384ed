// Narrows a pass over a row to a few of its buckets. Each thread looks after one bucket.
//
// Gaps and weights are monotonic in rank, so a kept set is a stretch of the rank order. The buckets
// inside it are *whole*, and their sums are in the tables. Only those at its two ends are *opened*,
// and their tokens read. A cutoff is found likewise: the buckets that surely come before it are
// whole, and those that may hold it are opened.
// #include sampling/parts/buckets
// #include sampling/parts/cutoff

@group(0) @binding(7) var<storage> tallies: array<u32>;

struct Bucket {
    high: Entry, // these four bound its tokens
    low: Entry,
    least_gap: u32,
    most_gap: u32,
    count: u32,
    mass: U64,
}

var<private> bucket: Bucket;

fn gather(at: vec4u) -> vec4u {
    return vec4u(tallies[at.x], tallies[at.y], tallies[at.z], tallies[at.w]);
}

fn wide_at(chunk: u32, plane: u32, b: u32) -> U64 {
    return U64(tallies[plane_at(chunk, plane) + b], tallies[plane_at(chunk, plane + 1) + b]);
}

// The mass (xy) and the number (z) of a chunk's tokens before bucket `end`. 0 past the last chunk.
fn sums_before(chunk: u32, end: u32) -> vec3u {
    let c = min(chunk, chunk_count() - 1);
    let b = max(end, 1) - 1;
    return select(vec3u(), vec3u(wide_at(c, MASS, b), tallies[plane_at(c, TOKENS) + b]),
                  (c == chunk) & (end != 0));
}

// Adds this thread's running sums of four chunks: the two halves of the mass's low word, its high
// word, and the number of tokens.
fn add_four_chunks(to: vec4u, first: u32) -> vec4u {
    let chunks = first + vec4u(0, 1, 2, 3);
    let is_there = vec4u(chunks < vec4u(chunk_count()));
    let at = plane_at(0, 0) + thread + chunks * is_there * (BUCKET_PLANES * THREADS);
    let low = gather(at + MASS * THREADS);
    return to + vec4u(dot(low & vec4u(0xffff), is_there), dot(low >> vec4u(16), is_there),
                      dot(gather(at + (MASS + 1) * THREADS), is_there),
                      dot(gather(at + TOKENS * THREADS), is_there));
}

// Returns the low end of the first bucket with which the tokens are more than THREADS.
fn read_bucket(weigher: Weigher, best: u32) -> Entry {
    let low = wide_at(0, SPLITTER, thread);
    let above = minus(wide_at(0, SPLITTER, max(thread, 1) - 1), U64(1, 0));
    let high = greater(select(above, Entry(ALL, best), thread == 0), low);
    var limbs = vec4u();
    for (var chunk = 0u; chunk < chunk_count(); chunk += 8) {
        limbs = add_four_chunks(add_four_chunks(limbs, chunk), chunk + 4);
    }
    let sums = vec3u(plus(limbs.xz, shift_left(U64(limbs.y, 0), 16)), limbs.w);
    running[thread] = sums.xy;
    per_thread[thread] = sums.z;
    workgroupBarrier();
    let count_before = select(per_thread[(thread - 1) % THREADS], 0u, thread == 0);
    bucket = Bucket(high, low, gap_of(weigher, high.y), gap_of(weigher, low.y),
                    sums.z - count_before, minus(sums.xy, sum_before(thread)));
    let fills = count_before <= THREADS && sums.z > THREADS;
    return all_max4(vec4u(select(ZERO, low, fills), 0, 0)).xy;
}

fn chunk_moment(chunk: u32) -> vec4u {
    let c = min(chunk, chunk_count() - 1);
    return select(vec4u(), vec4u(wide_at(c, MOMENT, thread), wide_at(c, MOMENT + 2, thread)),
                  c == chunk);
}

fn bucket_moment() -> vec4u {
    var moment = vec4u();
    for (var c = 0u; c < chunk_count(); c += 4) {
        moment = add_moments(add_moments(moment, add_moments(chunk_moment(c), chunk_moment(c + 1))),
                             add_moments(chunk_moment(c + 2), chunk_moment(c + 3)));
    }
    return moment;
}

// Ranges of buckets are their first, and the one after their last.
fn is_among(range: vec2u) -> bool {
    return thread >= range.x && thread < range.y;
}

fn mass_in_chunk(chunk: u32, range: vec2u) -> U64 {
    if !BUCKETS || range.x == range.y {
        return ZERO;
    }
    return minus(sums_before(chunk, range.y).xy, sums_before(chunk, range.x).xy);
}

// The most (x) and the least (y) nearness that a token of the bucket can have.
fn nearness_bounds(kept: KeptSet) -> vec2u {
    return vec2u(nearness_of(kept, clamp(kept.mean, bucket.least_gap, bucket.most_gap)),
                 min(nearness_of(kept, bucket.least_gap), nearness_of(kept, bucket.most_gap)));
}

// How many of the bucket's tokens a pass may want.
struct Share {
    some: bool,
    every: bool,
}

fn kept_share(kept: KeptSet) -> Share {
    var share = Share(!less(bucket.high, kept.least), !less(bucket.low, kept.least));
    if !is_by_rank(kept) {
        let nearness = nearness_bounds(kept);
        let on_edge = (nearness.y == kept.edge) & is_zero(kept.least_at_edge);
        share.some &= passes_min_p(kept, bucket.high, weight_of(bucket.least_gap)) &
                      (nearness.x >= kept.edge);
        share.every &= passes_min_p(kept, bucket.low, weight_of(bucket.most_gap)) &
                       ((nearness.y > kept.edge) | on_edge);
    }
    return share;
}

// The open tokens are numbered through *segments*: a chunk's part of the buckets that come before
// the whole ones, and then likewise of those after them.
const MAX_CHUNKS = THREADS / 2;
var<workgroup> segment_ends: array<u32, THREADS>;
var<workgroup> segment_offsets: array<u32, THREADS>; // from a token's number to its id in `tallies`

fn skip_segments(first: u32, step: u32, index: u32) -> u32 {
    let ends = vec3u(segment_ends[first + step - 1], segment_ends[first + 2 * step - 1],
                     segment_ends[first + 3 * step - 1]);
    return first + step * dot(vec3u(ends <= vec3u(index)), vec3u(1));
}

fn open_entry(index: u32) -> Entry {
    let sixteenth = skip_segments(skip_segments(0, 64, index), 16, index);
    let segment = skip_segments(skip_segments(sixteenth, 4, index), 1, index);
    return entry_of_token(tallies[segment_offsets[segment] + index]);
}

struct Focus {
    kept: KeptSet, // which lists the tokens of the open buckets
    whole: vec2u,
}

// The buckets with `every` lie together, amid those with `some`, which they have too. Each thread
// puts its first open tokens in `scratch`, where only it reads them.
fn open_buckets(kept: KeptSet, share: Share) -> Focus {
    let own = vec2u(THREADS - thread, thread + 1);
    let ends = all_max4(vec4u(select(vec2u(), own, share.some), select(vec2u(), own, share.every)));
    let wanted = vec2u(min(THREADS - ends.x, ends.y), ends.y);
    let whole = select(vec2u(THREADS - ends.z, ends.w), wanted.yy, ends.w == 0);

    let range = select(vec2u(wanted.x, whole.x), vec2u(whole.y, wanted.y), thread >= MAX_CHUNKS);
    let chunk = thread % MAX_CHUNKS;
    let first = sums_before(chunk, range.x).z;
    var focus = Focus(kept, whole);
    focus.kept.count = prefix_sum(U64(sums_before(chunk, range.y).z - first, 0)).x;
    segment_ends[thread] = running[thread].x;
    segment_offsets[thread] = plane_at(chunk, IDS) + first - sum_before(thread).x;
    workgroupBarrier();
    for (var i = thread; i < min(focus.kept.count, SCRATCH_SIZE); i += THREADS) {
        scratch[i] = open_entry(i);
    }
    return focus;
}

// For a sum over the kept set. Without buckets, or if the set is listed, none is whole.
fn focus_on_ends(kept: KeptSet, has_buckets: bool) -> Focus {
    if BUCKETS && has_buckets && kept.count == UNLISTED {
        return open_buckets(kept, kept_share(kept));
    }
    return Focus(kept, vec2u());
}

// ---- Cutoffs ----

// Adds bucket b to the most that can be nearer than `beyond.x` (xy), and to the least that is
// nearer than `beyond.y` (zw). `or_equal` says for each whether that nearness itself counts.
fn add_nearer(sums: vec4u, b: u32, beyond: vec2u, or_equal: vec2<bool>) -> vec4u {
    let nearness = scratch[b];
    let counts = (nearness > beyond) | ((nearness == beyond) & or_equal);
    return vec4u(plus(sums.xy, select(ZERO, scratch[THREADS + b], counts.x)),
                 plus(sums.zw, select(ZERO, scratch[2 * THREADS + b], counts.y)));
}

fn sum_nearer(beyond: vec2u, or_equal: vec2<bool>) -> vec4u {
    var sums = vec4u();
    for (var b = 0u; b < THREADS; b += 4) {
        sums = add_nearer(add_nearer(sums, b, beyond, or_equal), b + 1, beyond, or_equal);
        sums = add_nearer(add_nearer(sums, b + 2, beyond, or_equal), b + 3, beyond, or_equal);
    }
    return sums;
}

// The same search, once the buckets are opened by the `share` that this sets.
fn narrow(given: Search, order: u32, counting: bool, share: ptr<function, Share>) -> Search {
    let kept = kept_share(given.kept);
    let amount = select(bucket.mass, U64(bucket.count, 0), counting);
    let most = select(ZERO, amount, kept.some);
    let least = select(ZERO, amount, kept.every);
    let nearness = nearness_bounds(given.kept);

    // The running sum is at most `upper` after the bucket, and at least `lower` before it.
    var upper = LARGEST;
    var lower = ZERO;
    if order <= BY_SCORE {
        prefix_sum(most);
        upper = running[thread];
        prefix_sum(least);
        lower = sum_before(thread);
    } else if order == BY_NEARNESS {
        scratch[thread] = nearness;
        scratch[THREADS + thread] = most;
        scratch[2 * THREADS + thread] = least;
        workgroupBarrier();
        // Buckets of equal nearness cannot be told apart, but that nearness may be the cutoff.
        var is_cutoff = false;
        if nearness.x == nearness.y && !is_zero(least) {
            let sums = sum_nearer(nearness, vec2(false, true));
            is_cutoff = less(sums.xy, given.goal) && !less(sums.zw, given.goal);
        }
        let found = all_max4(select(vec4u(), vec4u(ALL, nearness.x, 0, 0), is_cutoff)).xy;
        if !is_zero(found) {
            return Search(given.kept, found, ZERO, ZERO);
        }
        let sums = sum_nearer(nearness.yx, vec2(true, false));
        upper = sums.xy;
        lower = sums.zw;
    }
    let own = Share(kept.some && less(lower, given.goal), kept.every && less(upper, given.goal));
    *share = own;
    var search = given;
    search.goal = minus(given.goal, all_sum(select(ZERO, amount, own.every)));

    // The bounds of the open buckets' positions. Without any, the search will find no cutoff.
    let by_nearness = order == BY_NEARNESS;
    let bounds =
        select(vec2u(THREADS - thread, thread), vec2u(nearness.x, ~nearness.y), by_nearness);
    let ends = all_max4(vec4u(select(vec2u(), bounds, own.some && !own.every), 0, 0));
    if by_nearness {
        search.high = U64(ALL, ends.x);
        search.low = U64(0, ~ends.y);
    } else if order <= BY_SCORE {
        let hull = all_max4(vec4u(select(ZERO, bucket.high, bounds.x == ends.x),
                                  select(ZERO, bucket.low, bounds.y == ends.y)));
        search.high = hull.xy | U64(select((1u << ID_SHIFT) - 1, ALL, order == BY_SCORE), 0);
        search.low = greater(given.low, hull.zw);
    }
    return search;
}
