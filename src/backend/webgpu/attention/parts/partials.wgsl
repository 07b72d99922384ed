// The partial results of attention. Each head of an input has these fields, and each field a float
// for each split. A split without positions has a sum of 0, and no other field.

// #const LK_ KV_SPLITS PARTIAL_VALUES
const PARTIAL_MAX = 0u;
const PARTIAL_SUM = 1u;

const LOWEST = -3.4e38f;

// Inputs count from job.first_input here.
fn partial_at(input: u32, head: u32, field: u32) -> u32 {
    return (input * job.query_heads + head) * (PARTIAL_VALUES + job.head_size) + field;
}
