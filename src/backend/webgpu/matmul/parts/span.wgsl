// The layout of inputs that are rounded to int8. A *span* is two groups of columns, in five vec4u:
// their bytes, and then each group's scale and sum. Zeros fill the last span of an input.

// #const LK_ SPAN SPAN_SIZE
const SPAN_FACTORS = 4u;

fn span_count(columns: u32) -> u32 {
    return (columns + SPAN - 1) / SPAN;
}

fn span_at(columns: u32, input: u32, span: u32) -> u32 {
    return (input * span_count(columns) + span) * (SPAN_SIZE / 16);
}
