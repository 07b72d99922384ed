// Copies the ranked tokens of a running beam's row to its lk_candidates.
// #include beam/parts/search
// #include sampling/parts/eos

@group(0) @binding(1) var<storage> sequences: array<Input>;
@group(0) @binding(2) var<storage> searches: array<u32>;
@group(0) @binding(3) var<storage> tasks: array<Task>;
@group(0) @binding(4) var<storage> results: array<u32>;
@group(0) @binding(5) var<storage> pool: array<u32>;
@group(0) @binding(6) var<storage, read_write> candidates: array<u32>;

@compute @workgroup_size(64)
fn main(@builtin(workgroup_id) group: vec3u, @builtin(local_invocation_index) index: u32) {
    if tasks[group.x].status != OK {
        return;
    }
    let input = sequences[group.x];
    let beam = input.beam;
    let at = group.x * job.result_words;
    open_search(input);
    if index == 0 {
        candidates[candidates_at(beam)] = results[at + COUNT];
        candidates[candidates_at(beam) + 1] = select(OK, ERR_NAN, results[at + FLAGS] == FLAG_NAN);
    }
    for (var rank = index; rank < results[at + COUNT]; rank += 64) {
        let token = results[at + RANKED + rank];
        candidates[candidate_at(beam, rank)] = token;
        candidates[candidate_at(beam, rank) + 1] = results[at + RANKED + job.top + rank];
        candidates[candidate_at(beam, rank) + 2] = u32(is_eos(input.sequence, token));
    }
}
