// LK_OP_REORDER, in two dispatches: one saves the parents' slots, and one copies them to the rows.
// #include runtime/parts/workgroup

@id(0) override SAVES: bool;

struct Job {
    inputs: u32,
    stride: u32,
}

// #struct Cursor lk_cursor

@group(0) @binding(0) var<uniform> job: Job;
@group(0) @binding(1) var<storage> cursors: array<Cursor>;
@group(0) @binding(2) var<storage> parents: array<u32>;
@group(0) @binding(3) var<storage, read_write> slots: array<u32>;
@group(0) @binding(4) var<storage, read_write> saved: array<u32>;

@compute @workgroup_size(THREADS)
fn main(@builtin(workgroup_id) group: vec3u, @builtin(local_invocation_index) index: u32) {
    let input = group.x;
    let parent = parents[input];
    let position = group.y * THREADS + index;
    if parent == input || position >= cursors[input].position {
        return;
    }
    if SAVES {
        saved[input * job.stride + position] = slots[cursors[parent].row * job.stride + position];
    } else {
        slots[cursors[input].row * job.stride + position] = saved[input * job.stride + position];
    }
}
