// Writes each input's Task: for LK_OP_SAMPLE from its sequence, and for LK_OP_BEAM also from its
// search. An input that the op leaves alone gets a task that is cancelled.
// #include beam/parts/search

// #const LK_BEAM_ LOGPROBS PENALIZE_LOGITS

@group(0) @binding(1) var<storage> sequences: array<Input>;
@group(0) @binding(2) var<storage> searches: array<u32>;
@group(0) @binding(3) var<storage, read_write> pool: array<u32>;
@group(0) @binding(4) var<storage, read_write> tasks: array<Task>;

fn task_of(s: Sequence, masked: bool, flags: u32, top_count: u32) -> Task {
    return Task(s, U64(s.generated, 0), ZERO, OK, select(MASK_NONE, MASK_ALLOW, masked), 0,
                flags | select(0u, TASK_YIELDS, masked), top_count, OK);
}

// Follows the back-pointers, and writes the beam's tokens after the prompt.
fn backtrack(s: Sequence, hyp: Hypothesis) {
    var last = hyp.last;
    for (var length = hyp.length; length > 0; length--) {
        pool[s.history + s.prompt_count + length - 1] = last.token;
        if length > 1 {
            last = read_backpointer(backpointer_at(length - 2, last.parent));
        }
    }
}

fn beam_task(input: Input, hyp: Hypothesis) -> Task {
    var s = input.sequence;
    s.generated = hyp.length;
    if reads_history(s) {
        backtrack(s, hyp);
    }
    let flags = select(TASK_NORMALIZES, 0u, (rules.flags & LOGPROBS) != 0) |
                select(0u, TASK_PENALIZES_LOGITS, (rules.flags & PENALIZE_LOGITS) != 0);
    return task_of(s, input.frontier != UNGUARDED, flags, rules.candidates);
}

@compute @workgroup_size(1)
fn main(@builtin(workgroup_id) group: vec3u) {
    let input = sequences[group.x];
    var task = Task();
    task.status = ERR_CANCELLED;
    if job.takes_beams == 0 && samples(input) {
        let s = input.sequence;
        task = task_of(s, s.generated == input.frontier, 0,
                       select(0u, job.top, input.lists_best != 0 || s.generated > input.frontier));
        task.sequence.generated -= input.dropped;
    }
    if job.takes_beams != 0 && input.search != NO_SEARCH {
        open_search(input);
        let hyp = read_hypothesis(beam_at(input.beam));
        if runs(read_item(), hyp) {
            task = beam_task(input, hyp);
        }
    }
    task.mask = group.x * ((job.vocab + 31) / 32);
    tasks[group.x] = task;
}
