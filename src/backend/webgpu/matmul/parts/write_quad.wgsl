// The end of an op whose outputs an int8 matmul may take next.
// #include matmul/parts/round

@group(0) @binding(3) var<storage, read_write> out: array<f32>;

// Writes this thread's quad, and if `rounds` also rounds it.
fn write_quad(group: vec3u, columns: u32, y: vec4f, rounds: bool) {
    let first = 4 * own_quad(group);
    let at = group.x * columns + first;
    if first < columns {
        out[at] = y.x;
    }
    if first + 1 < columns {
        out[at + 1] = y.y;
    }
    if first + 2 < columns {
        out[at + 2] = y.z;
    }
    if first + 3 < columns {
        out[at + 3] = y.w;
    }
    if rounds {
        round_quad(group, columns, y);
    }
}
