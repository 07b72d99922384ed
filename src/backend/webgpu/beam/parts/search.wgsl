// Offsets and readers for one search in `searches`: an lk_search_header, and then the state of one
// item, whose layout is in rules/beam.h. Offsets count words.
// #include sampling/parts/batch

// #struct Rules lk_search_rules length_penalty:f32
// #struct Item lk_search_item
// #struct Backpointer lk_backpointer

// lk_beam_hypothesis, without the hash of its text, which only the host uses.
struct Hypothesis {
    last: Backpointer,
    length: u32,
    total: Bits,
    score: Bits,
    finish: u32,
}

const HEADER_WORDS = 10u;
const ITEM_WORDS = 6u;
const HYPOTHESIS_WORDS = 10u;
const BACKPOINTER_WORDS = 3u;

var<private> header: u32;
var<private> rules: Rules;

// All that follows is about this input's search.
fn open_search(input: Input) {
    let at = input.search;
    header = at;
    rules = Rules(searches[at], searches[at + 1], searches[at + 2], searches[at + 3],
                  bitcast<f32>(searches[at + 4]), searches[at + 5], searches[at + 6]);
}

fn selects_on_device() -> bool {
    return searches[header + 7] != 0;
}

// In `candidates`, an lk_candidates has a count, a status, then 4 words for each candidate.
fn candidates_at(beam: u32) -> u32 {
    return searches[header + 8] + beam * (2 + 4 * rules.candidates);
}

fn candidate_at(beam: u32, rank: u32) -> u32 {
    return candidates_at(beam) + 2 + 4 * rank;
}

fn item_at() -> u32 {
    return header + HEADER_WORDS;
}

fn beam_at(beam: u32) -> u32 {
    return item_at() + ITEM_WORDS + beam * HYPOTHESIS_WORDS;
}

fn finished_at(place: u32) -> u32 {
    return beam_at(rules.beams + place);
}

fn backpointer_at(step: u32, beam: u32) -> u32 {
    return finished_at(rules.beams) + (step * rules.beams + beam) * BACKPOINTER_WORDS;
}

fn read_item() -> Item {
    let at = item_at();
    return Item(searches[at], searches[at + 1], searches[at + 2],
                searches[at + 3], searches[at + 4], searches[at + 5]);
}

fn read_backpointer(at: u32) -> Backpointer {
    return Backpointer(searches[at], searches[at + 1], searches[at + 2]);
}

fn read_hypothesis(at: u32) -> Hypothesis {
    return Hypothesis(read_backpointer(at),
                      searches[at + 3], searches[at + 4], searches[at + 5], searches[at + 6]);
}

fn in_use(hyp: Hypothesis) -> bool {
    return hyp.total != MINUS_INFINITY && !is_nan(hyp.total);
}

fn runs(item: Item, hyp: Hypothesis) -> bool {
    return item.done == 0 && in_use(hyp) && hyp.finish == FINISH_NONE;
}
