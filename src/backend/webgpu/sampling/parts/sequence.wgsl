// A sequence's parameters (rules/sequence.h), and a row's task and result (sampling/task.h).
// #include runtime/parts/softfloat

// #const LK_ OK ERR_ARGUMENT ERR_EMPTY ERR_NAN ERR_LIMIT ERR_CANCELLED
// #const LK_ FINISH_NONE FINISH_EOS FINISH_LENGTH FINISH_ERROR
// #const LK_ MASK_NONE MASK_BAN MASK_ALLOW
// #const LK_ DRAW_STABLE DRAW_PHILOX DRAW_MT19937 ORDER_RANK FLAG_NAN
const UNGUARDED = ALL;
// #const LK_ MAX_TOP_LOGPROBS TASK_YIELDS TASK_NORMALIZES TASK_PENALIZES_LOGITS
const NO_TOKEN = ALL; // ids are unsigned here

// #struct PackedList lk_packed_list
// #struct Sequence lk_task_sequence top_k:i32
// #struct Task lk_task

// Word offsets in an lk_row_result. The ranked ids start at RANKED, and their values follow them.
const TOKEN = 0u;
const STATUS = 1u;
const FLAGS = 2u;
const LOGPROB = 3u;
const COUNT = 4u;
const BEST_RAW = 5u;
const UNIFORM = 6u;
const RANKED = 8u;

fn normalizes(task_flags: u32) -> bool {
    return (task_flags & TASK_NORMALIZES) != 0;
}

fn penalizes_repeats(s: Sequence) -> bool {
    return s.repetition_penalty != ONE || magnitude(s.frequency_penalty | s.presence_penalty) != 0;
}

fn reads_history(s: Sequence) -> bool {
    return (s.biased.count | s.banned.count | s.no_repeat_ngram) != 0 || penalizes_repeats(s);
}

fn bans_eos(task: Task) -> bool {
    let s = task.sequence;
    let early = s.prompt_count + s.generated < s.min_length ||
                less(task.position, U64(s.min_new_tokens, 0));
    return early && s.eos_count != 0;
}

fn has_penalties(task: Task) -> bool {
    return reads_history(task.sequence) || bans_eos(task);
}

// The number of tokens that top-k keeps, ties aside; 0 for all.
fn top_count(s: Sequence) -> u32 {
    let k = select(0u, max(u32(s.top_k), s.min_keep), s.top_k > 0);
    return select(1u, k, is_positive(s.temperature));
}
