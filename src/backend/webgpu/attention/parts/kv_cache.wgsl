// Shared by rope_kv and attend: the KV cache's addresses.
// #include runtime/parts/workgroup
// #include runtime/parts/types

// #const LK_ MAX_HEAD_SIZE

// #struct Job lk_attention_job epsilon:f32 scale:f32
// #struct Cursor lk_cursor

@group(0) @binding(0) var<uniform> job: Job;
@group(0) @binding(1) var<storage> cursors: array<Cursor>;
@group(0) @binding(2) var<storage> slots: array<u32>;

// The offset, in elements, of the key or value at that position of a row.
fn kv_offset(kv_head: u32, row: u32, position: u32) -> u32 {
    return (kv_head * job.capacity + slots[row * job.table_stride + position]) * job.padded_size;
}
