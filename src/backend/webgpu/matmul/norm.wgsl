// LK_OP_NORM: RMSNorm. Each workgroup of an input sums all its squares, and writes its share.
// #include matmul/parts/write_quad
// #include runtime/parts/float_sum

struct Job {
    inputs: u32,
    hidden_size: u32,
    epsilon: f32,
    scale: f32,
    rounds: u32,
}

@group(0) @binding(0) var<uniform> job: Job;
@group(0) @binding(1) var<storage> inputs: array<f32>;
@group(0) @binding(2) var<storage> weight: array<f32>;

// Zeros past the end.
fn values(start: u32, columns: vec4u) -> vec4f {
    let at = start + min(columns, vec4u(job.hidden_size - 1));
    return select(vec4f(), vec4f(inputs[at.x], inputs[at.y], inputs[at.z], inputs[at.w]),
                  columns < vec4u(job.hidden_size));
}

@compute @workgroup_size(THREADS)
fn main(@builtin(workgroup_id) group: vec3u, @builtin(local_invocation_index) index: u32) {
    thread = index;
    let start = group.x * job.hidden_size;
    let at = own_columns(group, job.hidden_size);
    let own = values(start, at);
    let weights = vec4f(weight[at.x], weight[at.y], weight[at.z], weight[at.w]);

    var squares = vec4f();
    for (var i = thread; i < job.hidden_size; i += 8 * THREADS) {
        let a = values(start, i + THREADS * vec4u(0, 1, 2, 3));
        let b = values(start, i + THREADS * vec4u(4, 5, 6, 7));
        squares = fma(b, b, fma(a, a, squares));
    }
    let mean = reduce_floats(dot(squares, vec4f(1)), true) / f32(job.hidden_size);
    let y = own * (job.scale / sqrt(mean + job.epsilon)) * weights;
    write_quad(group, job.hidden_size, y, job.rounds != 0);
}
