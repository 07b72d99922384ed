// The second pass of LK_OP_ATTEND: merges the splits' partial softmaxes. A thread writes 4 outputs.
// #include attention/parts/partials
// #include matmul/parts/write_quad

@id(0) override HEAD_SIZE: u32;

// #struct Job lk_attention_job epsilon:f32 scale:f32

@group(0) @binding(0) var<uniform> job: Job;
@group(0) @binding(1) var<storage> partials: array<vec4f>;

const_assert KV_SPLITS == 4;

// What each split's values are multiplied by: its share of the softmax, over its own sum.
fn split_factors(at: u32) -> vec4f {
    let sums = partials[at + PARTIAL_SUM];
    let is_used = bitcast<vec4u>(sums) != vec4u();
    let maxima = select(vec4f(LOWEST), partials[at + PARTIAL_MAX], is_used);
    let most = max(max(maxima.x, maxima.y), max(maxima.z, maxima.w));
    let scales = select(vec4f(), exp(maxima - most), is_used);
    return scales / dot(sums, scales);
}

// Element i of this thread's quad, which usually lies in one head.
fn merged(input: u32, columns: vec4u, i: u32) -> f32 {
    let at = partial_at(input, select(columns[i], columns.x, HEAD_SIZE % 4 == 0) / HEAD_SIZE, 0);
    let is_used = bitcast<vec4u>(partials[at + PARTIAL_SUM]) != vec4u();
    let values = select(vec4f(), partials[at + PARTIAL_VALUES + columns[i] % HEAD_SIZE], is_used);
    return dot(values, split_factors(at));
}

@compute @workgroup_size(THREADS)
fn main(@builtin(workgroup_id) group: vec3u, @builtin(local_invocation_index) index: u32) {
    thread = index;
    let columns = job.query_heads * job.head_size;
    let own = own_columns(group, columns);
    let y = vec4f(merged(group.x, own, 0), merged(group.x, own, 1), merged(group.x, own, 2),
                  merged(group.x, own, 3));
    write_quad(group + vec3u(job.first_input, 0, 0), columns, y, job.rounds != 0);
}
