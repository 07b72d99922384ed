// Joins the integers of a workgroup's threads, in any order.
// #include group
// #include lanes
// #include wide

var<workgroup> meeting: array<atomic<u32>, 4>;
var<workgroup> agreed: vec4u;

fn meet(values: vec4u, sums: bool) -> vec4u {
    if thread < 4 {
        atomicStore(&meeting[thread], 0);
    }
    workgroupBarrier();
    let own = select(lanes_max(values), lanes_sum(values), sums);
    if leads_lanes() {
        for (var i = 0; i < 4 && any(own != vec4u()); i++) {
            if sums {
                atomicAdd(&meeting[i], own[i]);
            } else {
                atomicMax(&meeting[i], own[i]);
            }
        }
    }
    workgroupBarrier();
    if thread == 0 {
        agreed = vec4u(atomicLoad(&meeting[0]), atomicLoad(&meeting[1]), atomicLoad(&meeting[2]),
                       atomicLoad(&meeting[3]));
    }
    return workgroupUniformLoad(&agreed);
}

// Of each component.
fn all_max(values: vec4u) -> vec4u {
    return meet(values, false);
}

fn all_sum(value: Wide) -> Wide {
    let limbs = meet(vec4u(value & Wide(0xffff), value >> Wide(16)), true);
    return plus(limbs.xy, Wide(limbs.z << 16, (limbs.z >> 16) + (limbs.w << 16)));
}
