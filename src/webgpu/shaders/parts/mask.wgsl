// #include rows

@group(0) @binding(2) var<storage> masks: array<u32>;

// A bit for each token that the row's mask allows, from that id to the end of its word.
fn allowed_from(id: u32) -> u32 {
    let mode = tasks[row].mask_mode;
    if mode == MASK_NONE {
        return ALL;
    }
    return (masks[tasks[row].mask + id / 32] ^ select(0u, ALL, mode == MASK_BAN)) >> id;
}
