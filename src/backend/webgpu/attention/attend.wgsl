// LK_OP_ATTEND: split-KV attention with an online softmax, over tiles of THREADS positions. A split
// is every KV_SPLITS-th tile. A workgroup takes one split, for up to 4 query heads that share their
// keys, and leaves its partial results to merge.wgsl. The components of most vectors are the heads.
//
// In each tile a thread computes the logits of one position, then accumulates 4 elements of several
// values. A head has the same operations for any HEADS, and each multiply-add is written as fma().
// #include attention/parts/kv_cache
// #include attention/parts/partials

@id(0) override CACHE_TYPE: u32;
@id(1) override PADDED_SIZE: u32;
@id(2) override HEADS: u32; // of a workgroup

@group(0) @binding(3) var<storage> heads: array<f32>;
@group(0) @binding(4) var<storage> keys: array<vec4u>;
@group(0) @binding(5) var<storage> values: array<vec2u>;
@group(0) @binding(6) var<storage> lengths: array<u32>;
@group(0) @binding(7) var<storage> bias: array<f32>;
@group(0) @binding(8) var<storage, read_write> partials: array<f32>;

var<workgroup> queries: array<vec4f, MAX_HEAD_SIZE>; // at the end, the threads' sums
var<workgroup> offsets: array<u32, THREADS>;
var<workgroup> weights: array<vec4f, THREADS + 16>; // reduce() works here too

var<private> first_head: u32;
var<private> head_count: u32;

// Zeros in place of the components past HEADS, whose work the compiler then drops.
fn of_heads(x: vec4f) -> vec4f {
    return select(vec4f(), x, vec4u(0, 1, 2, 3) < vec4u(HEADS));
}

fn combine(a: vec4f, b: vec4f, sums: bool) -> vec4f {
    return select(max(a, b), a + b, sums);
}

fn reduce_four(at: u32, step: u32, sums: bool) -> vec4f {
    return combine(combine(weights[at], weights[at + step], sums),
                   combine(weights[at + 2 * step], weights[at + 3 * step], sums), sums);
}

fn reduce_sixteen(at: u32, step: u32, sums: bool) -> vec4f {
    let a = combine(reduce_four(at, step, sums), reduce_four(at + 4 * step, step, sums), sums);
    let b = combine(reduce_four(at + 8 * step, step, sums), reduce_four(at + 12 * step, step, sums),
                    sums);
    return combine(a, b, sums);
}

// The sum of the threads' values if `sums`, else their maximum, as a fixed tree.
fn reduce(value: vec4f, sums: bool) -> vec4f {
    weights[thread] = of_heads(value);
    workgroupBarrier();
    if thread < 16 {
        weights[THREADS + thread] = of_heads(reduce_sixteen(thread, 16, sums));
    }
    workgroupBarrier();
    return reduce_sixteen(THREADS, 1, sums);
}

// The bits of 4 elements, as they lie in the cache.
fn widen(words: vec4u) -> vec4f {
    return select(vec4f(unpack2x16float(words.x), unpack2x16float(words.y)), bitcast<vec4f>(words),
                  CACHE_TYPE == F32);
}

alias Sixteen = array<vec4u, 4>;

// 16 elements of a key, from element i on. Past the end they are the last.
fn fetch_key(offset: u32, i: u32) -> Sixteen {
    let at = offset + min(i, PADDED_SIZE - 16);
    if CACHE_TYPE == F32 {
        return Sixteen(keys[at / 4], keys[at / 4 + 1], keys[at / 4 + 2], keys[at / 4 + 3]);
    }
    let a = keys[at / 8];
    let b = keys[at / 8 + 1];
    return Sixteen(a, a.zwzw, b, b.zwzw);
}

fn add_key_quad(to: vec4f, words: vec4u, i: u32) -> vec4f {
    let k = widen(words);
    let half = fma(queries[i + 1], k.yyyy, fma(queries[i], k.xxxx, to));
    return fma(queries[i + 3], k.wwww, fma(queries[i + 2], k.zzzz, half));
}

fn dot_sixteen(key: Sixteen, i: u32) -> vec4f {
    if PADDED_SIZE % 64 != 0 && i >= PADDED_SIZE {
        return vec4f();
    }
    let half = add_key_quad(add_key_quad(vec4f(), key[0], i), key[1], i + 4);
    return add_key_quad(add_key_quad(half, key[2], i + 8), key[3], i + 12);
}

fn queries_dot_key(offset: u32) -> vec4f {
    var sums = vec4f();
    for (var i = 0u; i < PADDED_SIZE; i += 64) {
        let key = array(fetch_key(offset, i), fetch_key(offset, i + 16), fetch_key(offset, i + 32),
                        fetch_key(offset, i + 48));
        sums += (dot_sixteen(key[0], i) + dot_sixteen(key[1], i + 16)) +
                (dot_sixteen(key[2], i + 32) + dot_sixteen(key[3], i + 48));
    }
    return sums;
}

// A value is shared out in quads of elements, and a tile's positions among the threads of a quad.
fn quads() -> u32 {
    return PADDED_SIZE / 4;
}

fn threads_per_quad() -> u32 {
    return THREADS / quads();
}

fn fetch_value(i: u32) -> vec4u {
    let at = offsets[i] / 4 + thread % quads();
    if CACHE_TYPE == F32 {
        return vec4u(values[2 * at], values[2 * at + 1]);
    }
    return vec4u(values[at], 0, 0);
}

// This thread's quad of the values at 8 positions of the tile.
fn fetch_values(first: u32) -> array<vec4u, 8> {
    let i = min(first, THREADS - 8);
    return array(fetch_value(i), fetch_value(i + 1), fetch_value(i + 2), fetch_value(i + 3),
                 fetch_value(i + 4), fetch_value(i + 5), fetch_value(i + 6), fetch_value(i + 7));
}

// to[e] has element e of the quad.
fn add_value(to: mat4x4f, words: vec4u, i: u32) -> mat4x4f {
    let v = widen(words);
    let w = weights[i];
    return mat4x4f(fma(w, v.xxxx, to[0]), fma(w, v.yyyy, to[1]), fma(w, v.zzzz, to[2]),
                   fma(w, v.wwww, to[3]));
}

fn add_values(to: mat4x4f, v: array<vec4u, 8>, i: u32) -> mat4x4f {
    var sums = add_value(add_value(to, v[0], i), v[1], i + 1);
    sums = add_value(add_value(sums, v[2], i + 2), v[3], i + 3);
    sums = add_value(add_value(sums, v[4], i + 4), v[5], i + 5);
    return add_value(add_value(sums, v[6], i + 6), v[7], i + 7);
}

// Components past head_count repeat the last head.
fn own_heads() -> vec4u {
    return first_head + min(vec4u(0, 1, 2, 3), vec4u(head_count - 1));
}

fn write_partial(place: vec3u, field: u32, x: vec4f) {
    let at = vec4u(partial_at(place.x, 0, field)) + own_heads() * partial_at(0, 1, 0);
    let words = at * KV_SPLITS + place.y % KV_SPLITS;
    partials[words.x] = x.x;
    if HEADS > 1 && head_count > 1 {
        partials[words.y] = x.y;
    }
    if HEADS > 2 && head_count > 2 {
        partials[words.z] = x.z;
    }
    if HEADS > 3 && head_count > 3 {
        partials[words.w] = x.w;
    }
}

// Adds up the threads' sums of elements e and e + 1 of each quad.
fn write_values(place: vec3u, e: u32, a: vec4f, b: vec4f) {
    workgroupBarrier();
    queries[thread] = of_heads(a);
    queries[THREADS + thread] = of_heads(b);
    workgroupBarrier();
    let element = thread % quads() * 4 + e + thread / quads();
    if thread < 2 * quads() && element < job.head_size {
        let at = thread / quads() * THREADS + thread % quads();
        var total = vec4f();
        for (var i = 0u; i < threads_per_quad(); i += 2) {
            let next = queries[min(at + (i + 1) * quads(), 2 * THREADS - 1)];
            total += queries[at + i * quads()] + select(vec4f(), next, i + 1 < threads_per_quad());
        }
        write_partial(place, PARTIAL_VALUES + element, total);
    }
}

@compute @workgroup_size(THREADS)
fn main(@builtin(workgroup_id) place: vec3u, @builtin(local_invocation_index) index: u32) {
    thread = index;
    let input = job.first_input + place.x;
    let cursor = cursors[input];
    let sharing = job.query_heads / job.kv_heads;
    let parts = (sharing + HEADS - 1) / HEADS;
    let kv_head = place.y / KV_SPLITS / parts;
    first_head = kv_head * sharing + place.y / KV_SPLITS % parts * HEADS;
    head_count = min(HEADS, (kv_head + 1) * sharing - first_head);
    for (var i = thread; i < PADDED_SIZE; i += THREADS) {
        let at = input * job.stride + own_heads() * job.head_size + min(i, job.head_size - 1);
        let query = vec4f(heads[at.x], heads[at.y], heads[at.z], heads[at.w]) * job.scale;
        queries[i] = select(vec4f(), of_heads(query), i < job.head_size);
    }
    var length = cursor.position + 1;
    if job.has_lengths != 0 {
        length = lengths[cursor.row];
    }
    let start = place.y % KV_SPLITS * THREADS;
    if start >= length {
        if thread == 0 {
            write_partial(place, PARTIAL_SUM, vec4f());
        }
        return;
    }

    var running_max = vec4f(LOWEST);
    var sum = vec4f();
    var sums = mat4x4f();
    for (var first = start; first < length; first += KV_SPLITS * THREADS) {
        // Threads past the end repeat the last position, with a weight of 0.
        let position = min(first + thread, length - 1);
        let offset = kv_offset(kv_head, cursor.row, position);
        offsets[thread] = offset;
        workgroupBarrier();
        var ahead = fetch_values(thread / quads() * 8);
        var x = vec4f(LOWEST);
        if position == first + thread {
            x = queries_dot_key(offset);
            if job.has_bias != 0 {
                let relative = max(position + job.reach, cursor.position) - cursor.position;
                let at = own_heads() * (2 * job.reach + 1) + min(relative, 2 * job.reach);
                x += vec4f(bias[at.x], bias[at.y], bias[at.z], bias[at.w]);
            }
        }
        let new_max = max(running_max, reduce(x, false));
        let rescale = select(exp(running_max - new_max), vec4f(), first == start);
        running_max = new_max;
        let weight = select(vec4f(), exp(x - running_max), position == first + thread);
        sum = fma(sum, rescale, weight);
        sums = mat4x4f(sums[0] * rescale, sums[1] * rescale, sums[2] * rescale, sums[3] * rescale);
        weights[thread] = of_heads(weight);
        workgroupBarrier();
        let end = select(0u, min(length - first, THREADS), thread / quads() < threads_per_quad());
        for (var i = thread / quads() * 8; i < end; i += 8 * threads_per_quad()) {
            let own = ahead;
            if i + 8 * threads_per_quad() < end {
                ahead = fetch_values(i + 8 * threads_per_quad());
            }
            sums = add_values(sums, own, i);
        }
        workgroupBarrier();
    }

    sum = reduce(sum, true);
    if thread == THREADS - 1 {
        write_partial(place, PARTIAL_MAX, running_max);
        write_partial(place, PARTIAL_SUM, sum);
    }
    write_values(place, 0, sums[0], sums[1]);
    write_values(place, 2, sums[2], sums[3]);
}
