// The tokens of a row that are still in the running.
//
// Filters only tighten a test. It is applied to a *list* in workgroup memory, or while the tokens
// are too many for that to the *crowd*, which is the whole row. The shader sets MASKED,
// LIST_CAPACITY, and WEIGHS unless it only counts.
// #include mask
// #include reduce
// #include weight

@group(0) @binding(3) var<storage> scores: array<u32>;
@group(0) @binding(4) var<storage> maxima: array<u32>;

// An *entry* is a token's key above its inverted id, so entries compare as their tokens rank.
alias Entry = Wide;
const ID_SHIFT = 13u;

fn entry_of(key: u32, id: u32) -> Entry {
    return Entry(~(id << ID_SHIFT), key);
}

fn id_of(entry: Entry) -> u32 {
    return ~entry.x >> ID_SHIFT;
}

// The list comes first. Its order depends on timing, but no result does: entries are distinct, and
// weights are integers.
var<workgroup> room: array<Wide, 1024>;
var<workgroup> listed: atomic<u32>;
var<workgroup> notes: array<u32, THREADS>; // one for each thread

const CROWD = ALL;

struct Kept {
    count: u32, // of the list, or CROWD
    chunks: vec2u, // the first and the end, of a crowd
    weigher: Weigher,
    reach: u32, // a gap beyond which tokens need not be looked at, unless they are spared

    // The test, in the order in which the filters set it.
    least: Entry,
    least_weight: Wide,
    spared: Entry, // from here on no weight is needed
    mean: u32, // of gaps
    edge: u32, // the least nearness to that
    least_at_edge: Entry,
}

// All candidates with that key or more.
fn kept_from(key: u32, weigher: Weigher) -> Kept {
    return Kept(CROWD, vec2u(0, chunk_count()), weigher, ALL, Entry(0, max(key, 1)), ZERO, LARGEST,
                0, 0, ZERO);
}

struct Token {
    entry: Entry,
    weight: Wide,
    nearness: u32,
    gap: u32,
    is_kept: bool,
}

fn judge(kept: Kept, entry: Entry) -> Token {
    var t = Token(entry, ZERO, 0, 0, !less(entry, kept.least));
    if WEIGHS && t.is_kept {
        t.gap = gap_of(kept.weigher, entry.y);
        t.weight = weight_of(t.gap);
        t.nearness = ~(max(t.gap, kept.mean) - min(t.gap, kept.mean));
        let heavy = !less(t.weight, kept.least_weight) | !less(entry, kept.spared);
        let on_edge = (t.nearness == kept.edge) & !less(entry, kept.least_at_edge);
        t.is_kept = heavy & ((t.nearness > kept.edge) | on_edge);
    }
    return t;
}

// ---- Between them the threads see all kept tokens, and some others, in this loop:
//     for (var n = turn_from(kept, 0); n != DONE; n = turn_from(kept, n + 1)) entry_at(kept, n)

const DONE = ALL;

fn turn_from(kept: Kept, n: u32) -> u32 {
    if kept.count != CROWD {
        return select(DONE, n, n * THREADS + thread < kept.count);
    }
    if n % PART != 0 {
        return n;
    }
    for (var chunk = max(n / PART, kept.chunks.x); chunk < kept.chunks.y; chunk++) {
        let key = maxima[maximum_at(chunk, MASKED)];
        if key >= kept.least.y &&
           (kept.reach == ALL || key >= kept.spared.y || gap_of(kept.weigher, key) <= kept.reach) {
            return chunk * PART;
        }
    }
    return DONE;
}

fn entry_of_token(id: u32) -> Entry {
    let at = min(id, job.vocab - 1);
    let counts = (id == at) & (!MASKED || (allowed_from(at) & 1) != 0);
    return entry_of(select(0u, key_of(scores[score_at(at)]), counts), id);
}

fn entry_at(kept: Kept, n: u32) -> Entry {
    if kept.count != CROWD {
        return room[n * THREADS + thread];
    }
    return entry_of_token(own_id(n));
}

// Lists a crowd's kept tokens, if they fit.
fn gather(kept: Kept) -> Kept {
    if kept.count != CROWD {
        return kept;
    }
    if thread == 0 {
        atomicStore(&listed, 0);
    }
    workgroupBarrier();
    for (var n = turn_from(kept, 0); n != DONE; n = turn_from(kept, n + 1)) {
        let t = judge(kept, entry_of_token(own_id(n)));
        if t.is_kept {
            let place = atomicAdd(&listed, 1);
            if place >= LIST_CAPACITY {
                break;
            }
            room[place] = t.entry;
        }
    }
    workgroupBarrier();
    if thread == 0 {
        notes[0] = atomicLoad(&listed);
    }
    let count = workgroupUniformLoad(&notes[0]);
    var result = kept;
    result.count = select(CROWD, count, count <= LIST_CAPACITY);
    return result;
}

fn four_maxima(chunk: u32) -> u32 {
    let c = min(vec4u(chunk) + vec4u(0, 1, 2, 3), vec4u(chunk_count() - 1));
    return max(max(maxima[maximum_at(c.x, MASKED)], maxima[maximum_at(c.y, MASKED)]),
               max(maxima[maximum_at(c.z, MASKED)], maxima[maximum_at(c.w, MASKED)]));
}

// A key that the best k candidates reach. The threads' best are different tokens, so the k-th of
// them will do. It lets few others pass while k is well below THREADS.
fn threshold(k: u32) -> u32 {
    var own = 0u;
    for (var chunk = 0u; chunk < chunk_count(); chunk += 8) {
        own = max(own, max(four_maxima(chunk), four_maxima(chunk + 4)));
    }
    var reached = u32(k == 1);
    if k > 1 && k <= THREADS {
        notes[thread] = own;
        workgroupBarrier();
        for (var i = 0u; i < THREADS; i += 4) {
            let others = vec4u(notes[i], notes[i + 1], notes[i + 2], notes[i + 3]);
            reached += dot(vec4u(others >= vec4u(own)), vec4u(1));
        }
    }
    return all_max(vec4u(select(0u, own, reached >= k))).x;
}
