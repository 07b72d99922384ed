// Shared by the shaders of a generation step. A workgroup takes one input.
// #include sampling/parts/job

// #struct Input lk_input
// #struct StepResult lk_step_result

const NO_SEARCH = ALL;

// As lk_sequence_samples().
fn samples(input: Input) -> bool {
    return input.finish == FINISH_NONE && input.search == NO_SEARCH;
}
