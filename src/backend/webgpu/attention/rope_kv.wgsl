// LK_OP_ROPE_KV: applies any RMSNorm and RoPE to queries and keys, and writes to the KV cache. A
// workgroup takes one head of one input.
// #include attention/parts/kv_cache
// #include runtime/parts/float_sum
// #include runtime/parts/softfloat

@group(0) @binding(3) var<storage, read_write> heads: array<f32>;
@group(0) @binding(4) var<storage, read_write> keys: array<u32>;
@group(0) @binding(5) var<storage, read_write> values: array<u32>;
@group(0) @binding(6) var<storage> query_norm: array<f32>;
@group(0) @binding(7) var<storage> key_norm: array<f32>;
@group(0) @binding(8) var<storage> rope_table: array<f32>;

var<workgroup> head: array<f32, MAX_HEAD_SIZE>;

fn normalize_head(is_query: bool) {
    let own = vec2f(head[thread], head[thread + THREADS]);
    let factor = 1 / sqrt(reduce_floats(dot(own, own), true) / f32(job.head_size) + job.epsilon);
    for (var i = thread; i < job.head_size; i += THREADS) {
        if is_query {
            head[i] = head[i] * factor * query_norm[i];
        } else {
            head[i] = head[i] * factor * key_norm[i];
        }
    }
}

// The cosine and the sine for this thread's pair of elements.
fn rotation(position: u32) -> vec2f {
    let at = position * job.head_size + thread;
    if job.rotates == 0 || thread >= job.head_size / 2 {
        return vec2f();
    }
    return vec2f(rope_table[at], rope_table[at + job.head_size / 2]);
}

fn apply_rope(by: vec2f) {
    let other = thread + job.head_size / 2;
    if thread < job.head_size / 2 {
        let x = vec2f(head[thread], head[other]);
        head[thread] = x.x * by.x - x.y * by.y;
        head[other] = x.y * by.x + x.x * by.y;
    }
}

fn head_word(i: u32) -> u32 {
    if job.cache_type == F32 {
        return bitcast<u32>(head[i]);
    }
    return to_half(bitcast<u32>(head[2 * i])) | (to_half(bitcast<u32>(head[2 * i + 1])) << 16);
}

@compute @workgroup_size(THREADS)
fn main(@builtin(workgroup_id) group: vec3u, @builtin(local_invocation_index) index: u32) {
    thread = index;
    let cursor = cursors[group.x];
    let start = group.x * job.stride + group.y * job.head_size;
    let is_query = group.y < job.query_heads;
    let is_value = group.y >= job.query_heads + job.kv_heads;
    // All loads come first, so that they are in flight together.
    let elements = vec2u(thread, thread + THREADS);
    let at = start + min(elements, vec2u(job.head_size - 1));
    let own = select(vec2f(), vec2f(heads[at.x], heads[at.y]), elements < vec2u(job.head_size));
    let offset = kv_offset((group.y - job.query_heads) % job.kv_heads, cursor.row, cursor.position);
    let by = rotation(cursor.position);
    head[elements.x] = own.x;
    head[elements.y] = own.y;
    if !is_value && select(job.norms_keys, job.norms_queries, is_query) != 0 {
        normalize_head(is_query);
    }
    storageBarrier();
    workgroupBarrier();
    if !is_value && job.rotates != 0 {
        apply_rope(by);
    }
    workgroupBarrier();
    for (var i = thread; !is_value && i < job.head_size; i += THREADS) {
        heads[start + i] = head[i];
    }
    if is_query {
        return;
    }
    let per_word = select(2u, 1u, job.cache_type == F32);
    for (var i = thread; i < job.padded_size / per_word; i += THREADS) {
        if is_value {
            values[offset / per_word + i] = head_word(i);
        } else {
            keys[offset / per_word + i] = head_word(i);
        }
    }
}
