// Rounds the inputs of an int8 matmul, where the op that made them has not.
// #include matmul/parts/round

struct Job {
    inputs: u32,
    columns: u32,
}

@group(0) @binding(0) var<uniform> job: Job;
@group(0) @binding(1) var<storage> inputs: array<f32>;

@compute @workgroup_size(THREADS)
fn main(@builtin(workgroup_id) group: vec3u, @builtin(local_invocation_index) index: u32) {
    thread = index;
    let at = group.x * job.columns + own_columns(group, job.columns);
    round_quad(group, job.columns, vec4f(inputs[at.x], inputs[at.y], inputs[at.z], inputs[at.w]));
}
