// The kept set: the tokens of a row that the filters have not dropped, held as a predicate.
//
// Filters only tighten the predicate. It is applied to the whole row until the tokens that pass fit
// a *list* in workgroup memory. The including shader defines MASKED, LIST_CAPACITY,
// listed_entry(index), and WEIGHS, which is false if it needs no weights.
// #include sampling/parts/entry
// #include sampling/parts/mask
// #include runtime/parts/reduce
// #include sampling/parts/weight

@group(0) @binding(3) var<storage> scores: array<vec4u>;
@group(0) @binding(4) var<storage> maxima: array<u32>;

// The list is at the start of `scratch`. Its order depends on timing, but no result does: entries
// are distinct, and weights are integers.
const SCRATCH_SIZE = 1024u;
var<workgroup> scratch: array<U64, SCRATCH_SIZE>;
var<workgroup> listed: atomic<u32>;
var<workgroup> per_thread: array<u32, THREADS>; // the threads exchange values here

const UNLISTED = ALL;

struct KeptSet {
    count: u32, // of the list, or UNLISTED
    chunks: vec2u, // while unlisted: the range of chunks to read
    weigher: Weigher,

    // A pass skips tokens with a key above `most`. Unless they are exempt, it may skip those with a
    // gap above max_gap.
    most: u32,
    max_gap: u32,

    // The predicate. Top-k and top-p set `least`, min-p the next two, and typical-p the rest.
    least: Entry,
    least_weight: U64,
    exempt: Entry, // min_keep: entries from this one up need not have least_weight
    mean: u32, // the mean gap; a token's *nearness* is ~abs(gap - mean)
    edge: u32, // the least nearness that is kept
    least_at_edge: Entry,
}

// All candidates with that key or more.
fn kept_from(key: u32, weigher: Weigher) -> KeptSet {
    return KeptSet(UNLISTED, vec2u(0, chunk_count()), weigher, ALL, ALL,
                   Entry(0, max(key, 1)), ZERO, LARGEST, 0, 0, ZERO);
}

struct Token {
    entry: Entry,
    weight: U64,
    nearness: u32,
    gap: u32,
    is_kept: bool,
}

fn nearness_of(kept: KeptSet, gap: u32) -> u32 {
    return ~(max(gap, kept.mean) - min(gap, kept.mean));
}

fn passes_min_p(kept: KeptSet, entry: Entry, weight: U64) -> bool {
    return !less(weight, kept.least_weight) | !less(entry, kept.exempt);
}

// Whether `least` alone decides, so that no weight is needed.
fn is_by_rank(kept: KeptSet) -> bool {
    return is_zero(kept.least_weight) && kept.edge == 0;
}

fn evaluate(kept: KeptSet, entry: Entry) -> Token {
    var t = Token(entry, ZERO, 0, 0, !less(entry, kept.least) & (entry.y <= kept.most));
    if WEIGHS && t.is_kept {
        t.gap = gap_of(kept.weigher, entry.y);
        t.weight = weight_of(t.gap);
        t.nearness = nearness_of(kept, t.gap);
        let on_edge = (t.nearness == kept.edge) & !less(entry, kept.least_at_edge);
        t.is_kept = passes_min_p(kept, entry, t.weight) & ((t.nearness > kept.edge) | on_edge);
    }
    return t;
}

// ---- In these loops the threads together visit every kept token, and some others:
//     for (var visit = Visit(); advance(kept, &visit);)
//         for (var marks = visit.marks; marks != 0; marks &= marks - 1)
//             entry_at(kept, visit, marks)

// This thread's part of chunk n, or of a list its nth entry. `marks` has a bit for each token.
struct Visit {
    n: u32,
    marks: u32,
}

fn four_maxima(chunk: u32) -> vec4u {
    let at = four_maxima_at(chunk, MASKED);
    return vec4u(maxima[at.x], maxima[at.y], maxima[at.z], maxima[at.w]);
}

fn bits_of(flags: vec4<bool>) -> u32 {
    return dot(vec4u(flags), vec4u(1, 2, 4, 8));
}

// The range of order_of() in which the kept tokens' scores lie before they are normalised, which
// takes zeros and subnormals to +0, and infinity to the largest float.
fn raw_range(kept: KeptSet) -> vec2u {
    let low = select(kept.least.y, min(kept.least.y, ~(SIGN | LEAST_NORMAL)), kept.least.y <= SIGN);
    let high = select(kept.most, max(kept.most, SIGN | LEAST_NORMAL), kept.most >= SIGN);
    return vec2u(max(low, ~BANNED), select(high, ALL, high >= (SIGN | (INFINITY - 1))));
}

fn mark_quad(range: vec2u, n: u32) -> u32 {
    let id = own_id(n);
    let x = scores[score_at(min(id, job.vocab - 1)) / 4];
    let orders = select(x | vec4u(SIGN), ~x, x >= vec4u(SIGN));
    let marks = bits_of((orders >= range.xxxx) & (orders <= range.yyyy));
    return select(0u, marks & select(ALL, allowed_from(id), MASKED), id < job.vocab);
}

fn is_within_gap(kept: KeptSet, chunk: u32) -> bool {
    let key = maxima[maximum_at(chunk, MASKED)];
    return key >= kept.exempt.y || gap_of(kept.weigher, key) <= kept.max_gap;
}

fn visit_from(kept: KeptSet, first: u32) -> Visit {
    if kept.count != UNLISTED {
        return Visit(first, u32(first * THREADS + thread < kept.count));
    }
    var visit = Visit(max(first, kept.chunks.x), 0);
    while visit.marks == 0 && visit.n < kept.chunks.y {
        // Skipping has its own loop, so that a subgroup's lanes then read their parts together.
        for (var skipped = 4u; skipped == 4 && visit.n < kept.chunks.y; visit.n += skipped) {
            skipped = countTrailingZeros(bits_of(four_maxima(visit.n) >= vec4u(kept.least.y)) | 16);
        }
        if visit.n < kept.chunks.y && (kept.max_gap == ALL || is_within_gap(kept, visit.n)) {
            let n = visit.n * PART;
            let range = raw_range(kept);
            visit.marks = mark_quad(range, n) | (mark_quad(range, n + 4) << 4) |
                          (mark_quad(range, n + 8) << 8) | (mark_quad(range, n + 12) << 12);
        }
        visit.n += u32(visit.marks == 0);
    }
    return visit;
}

// A loop has just this one call, as compilers inline each, and are slow with a long shader.
fn advance(kept: KeptSet, visit: ptr<function, Visit>) -> bool {
    *visit = visit_from(kept, (*visit).n + u32((*visit).marks != 0));
    return (*visit).marks != 0;
}

// The mask is not applied.
fn entry_of_token(id: u32) -> Entry {
    return entry_of(key_of(scores[score_at(id) / 4][id % 4]), id);
}

fn entry_at(kept: KeptSet, visit: Visit, marks: u32) -> Entry {
    if kept.count != UNLISTED {
        return listed_entry(visit.n * THREADS + thread);
    }
    return entry_of_token(own_id(visit.n * PART + countTrailingZeros(marks)));
}

// Compacts the row's kept tokens into the list. Returns their number, or UNLISTED if too many.
fn compact(kept: KeptSet) -> u32 {
    if thread == 0 {
        atomicStore(&listed, 0);
    }
    workgroupBarrier();
    var place = 0u;
    for (var visit = Visit(); advance(kept, &visit);) {
        for (var marks = visit.marks; marks != 0 && place < LIST_CAPACITY; marks &= marks - 1) {
            let entry = entry_at(kept, visit, marks);
            if !less(entry, kept.least) && (is_by_rank(kept) || evaluate(kept, entry).is_kept) {
                place = atomicAdd(&listed, 1);
                if place < LIST_CAPACITY {
                    scratch[place] = entry;
                }
            }
        }
        if place >= LIST_CAPACITY {
            break;
        }
    }
    workgroupBarrier();
    if thread == 0 {
        per_thread[0] = atomicLoad(&listed);
    }
    let count = workgroupUniformLoad(&per_thread[0]);
    return select(UNLISTED, count, count <= LIST_CAPACITY);
}

// Which of four values of per_thread are at least `key`.
fn reaching(first: u32, key: u32) -> vec4u {
    let others = vec4u(per_thread[first], per_thread[first + 1],
                       per_thread[first + 2], per_thread[first + 3]);
    return vec4u(others >= vec4u(key));
}

// A lower bound on the key of the k-th best candidate: the k-th largest of the threads' maxima, as
// those are k different tokens. Few others pass it while k is well below THREADS.
fn threshold(k: u32) -> u32 {
    var own = 0u;
    for (var chunk = 0u; chunk < chunk_count(); chunk += 16) {
        own = max(own, largest(max(max(four_maxima(chunk), four_maxima(chunk + 4)),
                                   max(four_maxima(chunk + 8), four_maxima(chunk + 12)))));
    }
    var reached = u32(k == 1);
    if k > 1 && k <= THREADS {
        per_thread[thread] = own;
        workgroupBarrier();
        for (var i = 0u; i < THREADS; i += 16) {
            reached += dot(reaching(i, own) + reaching(i + 4, own) + reaching(i + 8, own) +
                           reaching(i + 12, own), vec4u(1));
        }
    }
    return all_max(select(0u, own, reached >= k));
}
