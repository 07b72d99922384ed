// LK_OP_ADVANCE: moves the cursor, and as lk_sequence_advance() takes a step result's token.
// #include sampling/parts/batch
// #include sampling/parts/eos

// #struct Cursor lk_cursor

@group(0) @binding(1) var<storage, read_write> sequences: array<Input>;
@group(0) @binding(2) var<storage, read_write> cursors: array<Cursor>;
@group(0) @binding(3) var<storage, read_write> pool: array<u32>;
@group(0) @binding(4) var<storage, read_write> step_results: array<StepResult>;
@group(0) @binding(5) var<storage, read_write> tokens: array<u32>;

@compute @workgroup_size(1)
fn main(@builtin(workgroup_id) group: vec3u) {
    let i = group.x;
    cursors[i].position++;
    if !samples(sequences[i]) {
        return;
    }
    let s = sequences[i].sequence;
    let place = sequences[i].step_result;
    let token = step_results[place].token;
    var finish = FINISH_ERROR;
    if token != NO_TOKEN && (step_results[place].flags & FLAG_NAN) == 0 {
        if reads_history(s) {
            pool[s.history + s.prompt_count + s.generated - sequences[i].dropped] = token;
        }
        sequences[i].sequence.generated++;
        tokens[i] = token;
        finish = select(FINISH_NONE, FINISH_LENGTH, s.generated + 1 == s.max_tokens);
        finish = select(finish, FINISH_EOS, is_eos(s, token));
    }
    sequences[i].step_result += job.inputs;
    sequences[i].finish = finish;
    step_results[place].finish = finish;
}
