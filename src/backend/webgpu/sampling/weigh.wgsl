// Sums the integer weights of each chunk, for the rows that are sampled without top-k. If a row's
// filters may keep many tokens, it also partitions each chunk into buckets (parts/buckets.wgsl).
// #include runtime/parts/lanes
// #include runtime/parts/prefix_sum
// #include sampling/parts/verdict

@group(0) @binding(5) var<storage, read_write> summaries: array<ChunkStats>;
@group(0) @binding(7) var<storage, read_write> tallies: array<u32>;

var<workgroup> splitters: array<Entry, THREADS>;
var<workgroup> bucket_sums: array<array<atomic<u32>, SPLITTER>, THREADS>; // see add_tokens()

// The keys of this thread's quad that starts at its nth token; 0 for what is no candidate.
fn candidate_keys(n: u32) -> vec4u {
    let id = own_id(n);
    let keys = keys_of(scores[score_at(min(id, job.vocab - 1)) / 4]);
    let allowed = vec4u(select(0u, allowed_from(id), id < job.vocab)) & vec4u(1, 2, 4, 8);
    return select(keys, vec4u(), allowed == vec4u());
}

fn four_above(at: u32, own: Entry) -> u32 {
    return u32(less(own, running[at])) + u32(less(own, running[at + 1])) +
           u32(less(own, running[at + 2])) + u32(less(own, running[at + 3]));
}

fn bisect(first: u32, step: u32, entry: Entry) -> u32 {
    return first + select(0u, step, less(entry, splitters[first + step - 1]));
}

fn bucket_of(entry: Entry) -> u32 {
    let sixteenth = bisect(bisect(bisect(bisect(0, 128, entry), 64, entry), 32, entry), 16, entry);
    return bisect(bisect(bisect(bisect(sixteenth, 8, entry), 4, entry), 2, entry), 1, entry);
}

// The splitter for a row of ties, such as one of bf16. A short run of equal keys in the sorted
// sample divides that key's ids evenly; a long one does so by itself.
fn tie_splitter(own: Entry) -> Entry {
    let first = bucket_of(Entry(ALL, own.y));
    let length = max(bucket_of(Entry(0, own.y)), thread + 1) - first;
    let id = (thread + 1 - first) * job.vocab / length - 1;
    return select(own, entry_of(own.y, id), length <= 16);
}

// A quarter of the sorted sample's entry i - 2. Before its first stands the best token.
fn quarter(i: u32, best: u32) -> U64 {
    return shift_right(select(splitters[(i - 2) % THREADS], Entry(ALL, best), i < 2), 2);
}

// Every fourth token of the sample takes the best key of its chunk, or of 64 tokens, so that the
// heaviest buckets are the smallest.
fn favour_best(sample: Entry) -> Entry {
    let chunk = id_of(sample) / CHUNK;
    if thread % 4 != 0 {
        return sample;
    }
    return Entry(sample.x, select(largest(own_maxima(chunk)), summaries[summary_at(chunk)].best,
                                  thread % 8 == 0));
}

// Sorts the sample by counting. A splitter is the mean of four neighbours, which evens out the
// buckets' sizes, unless there are many runs of ties, or little else.
fn choose_splitters(own: Entry, best: u32) {
    running[thread] = own;
    workgroupBarrier();
    var rank = 0u;
    for (var i = 0u; i < THREADS; i += 16) {
        rank += four_above(i, own) + four_above(i + 4, own) + four_above(i + 8, own) +
                four_above(i + 12, own);
    }
    splitters[rank] = own;
    workgroupBarrier();
    let sorted = splitters[thread];
    let is_tie = sorted.y != 0 && sorted.y == splitters[(thread + 1) % THREADS].y;
    var splitter = plus(plus(quarter(thread, best), quarter(thread + 1, best)),
                        plus(quarter(thread + 2, best), quarter(thread + 3, best)));
    let starts_run = is_tie && sorted.y != splitters[(thread - 1) % THREADS].y;
    let ties = reduce(vec4u(u32(starts_run), u32(is_tie), 0, 0), true);
    if ties.x > THREADS / 16 || ties.y > THREADS * 3 / 4 {
        splitter = tie_splitter(sorted);
    }
    workgroupBarrier();
    splitters[thread] = select(greater(splitter, FLOOR), FLOOR, thread == THREADS - 1);
    workgroupBarrier();
}

fn add_wide(bucket: u32, plane: u32, value: U64) {
    let carried = plus(U64(atomicAdd(&bucket_sums[bucket][plane], value.x), 0), value).y;
    atomicAdd(&bucket_sums[bucket][plane + 1], carried);
}

struct Weighed {
    gap: u32,
    weight: U64,
}

// A token that is lighter than `least` weighs nothing.
fn weigh(weigher: Weigher, least: U64, key: u32) -> Weighed {
    let gap = gap_of(weigher, key);
    let weight = weight_of(gap);
    return Weighed(gap, select(weight, ZERO, (key == 0) | less(weight, least)));
}

fn mass_of(w: array<Weighed, 4>) -> U64 {
    return plus(plus(w[0].weight, w[1].weight), plus(w[2].weight, w[3].weight));
}

// Adds tokens to a bucket. Returns how many it had. A chunk's mass is summed in limbs of 20 bits,
// which need no carries, and the count shares a word with the last limb. The other words of
// bucket_sums are as the planes.
const COUNT_SHIFT = 18u;
fn add_tokens(bucket: u32, count: u32, mass: U64) -> u32 {
    if count == 0 {
        return 0;
    }
    atomicAdd(&bucket_sums[bucket][0], mass.x & 0xfffff);
    atomicAdd(&bucket_sums[bucket][1], shift_right(mass, 20).x & 0xfffff);
    let last = (count << COUNT_SHIFT) | (mass.y >> 8);
    return atomicAdd(&bucket_sums[bucket][2], last) >> COUNT_SHIFT;
}

fn add_moment(bucket: u32, w: Weighed) {
    let moment = moment_of(w.weight, w.gap);
    add_wide(bucket, MOMENT, moment.xy);
    add_wide(bucket, MOMENT + 2, moment.zw);
}

// Returns each token's bucket, above CHUNK_BITS bits with its place in that; ALL for no candidate.
fn add_quad(keys: vec4u, id: u32, w: array<Weighed, 4>, with_moments: bool) -> vec4u {
    let b = vec4u(bucket_of(entry_of(keys.x, id)), bucket_of(entry_of(keys.y, id + 1)),
                  bucket_of(entry_of(keys.z, id + 2)), bucket_of(entry_of(keys.w, id + 3)));
    let counts = vec4u(keys != vec4u());
    var places: vec4u;
    if all(b == b.xxxx) && all(keys != vec4u()) { // ties, on whose bucket all threads would queue
        places = add_tokens(b.x, 4, mass_of(w)) + vec4u(0, 1, 2, 3);
    } else {
        places.x = add_tokens(b.x, counts.x, w[0].weight);
        places.y = add_tokens(b.y, counts.y, w[1].weight);
        places.z = add_tokens(b.z, counts.z, w[2].weight);
        places.w = add_tokens(b.w, counts.w, w[3].weight);
    }
    if with_moments {
        add_moment(b.x, w[0]);
        add_moment(b.y, w[1]);
        add_moment(b.z, w[2]);
        add_moment(b.w, w[3]);
    }
    return select((b << vec4u(CHUNK_BITS)) | places, vec4u(ALL), keys == vec4u());
}

fn own_sum(plane: u32) -> u32 {
    return atomicLoad(&bucket_sums[thread][plane]);
}

fn write_wide(chunk: u32, plane: u32, value: U64) {
    tallies[plane_at(chunk, plane) + thread] = value.x;
    tallies[plane_at(chunk, plane + 1) + thread] = value.y;
}

fn write_id(chunk: u32, place: u32, id: u32) {
    if place != ALL {
        tallies[plane_at(chunk, IDS) + sum_before(place >> CHUNK_BITS).x + place % CHUNK] = id;
    }
}

// Writes the chunk's tables, and leaves the running counts in `running`. Returns its mass.
fn write_tables(chunk: u32, with_moments: bool) -> U64 {
    write_wide(chunk, SPLITTER, splitters[thread]);
    for (var plane = MOMENT; plane < SPLITTER && with_moments; plane++) {
        tallies[plane_at(chunk, plane) + thread] = own_sum(plane);
    }
    let outer_limbs = U64(own_sum(0), own_sum(2) % (1 << COUNT_SHIFT) * 256);
    let mass = prefix_sum(plus(outer_limbs, shift_left(U64(own_sum(1), 0), 20)));
    write_wide(chunk, MASS, running[thread]);
    prefix_sum(U64(own_sum(2) >> COUNT_SHIFT, 0));
    tallies[plane_at(chunk, TOKENS) + thread] = running[thread].x;
    return mass;
}

fn give_verdict(group: vec3u, partitions: bool) {
    if BUCKETS && group.y == 0 && thread == 0 {
        tallies[verdict_at(group.x)] = u32(partitions);
    }
}

@compute @workgroup_size(THREADS)
fn main(@builtin(workgroup_id) group: vec3u, @builtin(local_invocation_index) index: u32) {
    thread = index;
    row = group.x;
    let chunk = group.y;
    let s = tasks[group.x].sequence;
    let k = top_count(s);
    let is_read = tasks[group.x].status == OK;
    var partitions = is_read && may_keep_many(group.x);
    if partitions && k != 0 && k <= FEW {
        partitions = !has_above(tied_key(group.x), k);
    }
    if !is_read || (k != 0 && !partitions) {
        give_verdict(group, false);
        return;
    }
    var next_keys = candidate_keys(chunk * PART);
    var sample = ZERO;
    if partitions {
        sample = sampled_entry();
    }
    let bests = all_max4(vec4u(summaries[summary_at(thread % chunk_count())].best, sample.y, 0, 0));
    let best = bests.x;
    let weigher = weigher_of(s.temperature, best);
    let stages = stages_of(s);
    if partitions && (stages & (TOP_K | MIN_KEEP | TOP_P)) == TOP_P {
        partitions = !looks_peaked(s, best, sample, bests.y);
    }
    give_verdict(group, partitions);
    if partitions {
        for (var plane = 0u; plane < SPLITTER; plane++) { // wgpu-native leaves this undone
            atomicStore(&bucket_sums[thread][plane], 0);
        }
        choose_splitters(favour_best(sample), best);
    }

    let least = select(ZERO, scaled(s.min_p, 44), stages == (MIN_P | DRAW_BY_ID));
    let with_moments = (stages & TYPICAL_P) != 0;
    var mass = ZERO;
    var places: array<vec4u, PART / 4>;
    for (var n = 0u; n < PART; n += 4) {
        let keys = next_keys;
        next_keys = candidate_keys(chunk * PART + min(n + 4, PART - 4));
        let w = array(weigh(weigher, least, keys.x), weigh(weigher, least, keys.y),
                      weigh(weigher, least, keys.z), weigh(weigher, least, keys.w));
        mass = plus(mass, mass_of(w));
        if partitions {
            places[n / 4] = add_quad(keys, own_id(chunk * PART + n), w, with_moments);
        }
    }
    if partitions {
        workgroupBarrier();
        mass = write_tables(chunk, with_moments);
    } else {
        mass = all_sum(mass);
    }
    if thread == 0 {
        summaries[summary_at(chunk)].mass = mass;
    }
    for (var n = 0u; n < PART && partitions; n += 4) {
        let id = own_id(chunk * PART + n);
        let own = places[n / 4];
        write_id(chunk, own.x, id);
        write_id(chunk, own.y, id + 1);
        write_id(chunk, own.z, id + 2);
        write_id(chunk, own.w, id + 3);
    }
}
