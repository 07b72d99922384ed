// The last pass of LK_OP_SAMPLE: copies a row's result to its lk_step_result.
// #include sampling/parts/batch

@group(0) @binding(1) var<storage> sequences: array<Input>;
@group(0) @binding(2) var<storage> tasks: array<Task>;
@group(0) @binding(3) var<storage> results: array<u32>;
@group(0) @binding(4) var<storage, read_write> step_results: array<StepResult>;

@compute @workgroup_size(MAX_TOP_LOGPROBS)
fn main(@builtin(workgroup_id) group: vec3u, @builtin(local_invocation_index) rank: u32) {
    let task = tasks[group.x];
    let at = group.x * job.result_words;
    let place = sequences[group.x].step_result;
    if task.status != OK {
        return;
    }
    if rank == 0 {
        step_results[place].token = results[at + TOKEN];
        step_results[place].logprob = select(0u, results[at + LOGPROB], job.wants_raw != 0);
        step_results[place].flags = results[at + FLAGS];
    }
    if rank < task.top_count {
        step_results[place].best_ids[rank] = results[at + RANKED + rank];
        step_results[place].best_logprobs[rank] = results[at + RANKED + job.top + rank];
    }
}
