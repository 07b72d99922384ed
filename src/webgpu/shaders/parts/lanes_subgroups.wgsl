// Joins the values of a subgroup, whatever its width and whichever threads are in it.

fn lanes_max(values: vec4u) -> vec4u {
    return subgroupMax(values);
}

fn lanes_sum(values: vec4u) -> vec4u {
    return subgroupAdd(values);
}

fn leads_lanes() -> bool {
    return subgroupBroadcastFirst(thread) == thread;
}
