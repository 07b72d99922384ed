// The int8 matmul for a few inputs, which is bound by reading the weights. A thread fetches its
// next span while it multiplies one.
// #include matmul/parts/int8
// #include matmul/parts/split_k

struct Fetched {
    own: array<Group, 2>,
    up: array<Group, 2>,
}

fn fetch_span(kind: u32, side: u32, row: u32, span: u32) -> array<Group, 2> {
    return array(fetch(kind, side, job.columns, row, 2 * span),
                 fetch(kind, side, job.columns, row, 2 * span + 1));
}

fn fetch_both(m: Matrix, row: u32, wanted: u32) -> Fetched {
    let span = min(wanted, span_count(job.columns) - 1);
    var both = Fetched();
    both.own = fetch_span(m.kind, m.side, row, span);
    if PAIRED {
        both.up = fetch_span(SECOND_TYPE, 1, row, span);
    }
    return both;
}

fn add_group(to: vec4f, kind: u32, packed: Group, inputs: vec4u, count: u32, span: u32,
             g: u32) -> vec4f {
    let w = weight_bytes(kind, packed, 2 * span + g);
    let first = input_bytes(inputs.x, span, g);
    if count == 1 {
        return vec4f(add_product(to.x, kind, w, first));
    }
    return add_products(to, kind, w, Inputs(first, input_bytes(inputs.y, span, g),
                                            input_bytes(inputs.z, span, g),
                                            input_bytes(inputs.w, span, g)));
}

fn sum_split(m: Matrix, row: u32, inputs: vec4u, count: u32) -> Sums {
    var sums = Sums();
    var ahead = fetch_both(m, row, thread / TILE);
    for (var span = thread / TILE; span < span_count(job.columns); span += K_SPLITS) {
        let both = ahead;
        ahead = fetch_both(m, row, span + K_SPLITS);
        sums.own = add_group(sums.own, m.kind, both.own[0], inputs, count, span, 0);
        if PAIRED {
            sums.up = add_group(sums.up, SECOND_TYPE, both.up[0], inputs, count, span, 0);
        }
        sums.own = add_group(sums.own, m.kind, both.own[1], inputs, count, span, 1);
        if PAIRED {
            sums.up = add_group(sums.up, SECOND_TYPE, both.up[1], inputs, count, span, 1);
        }
    }
    return sums;
}
