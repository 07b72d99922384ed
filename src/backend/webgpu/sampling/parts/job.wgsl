// What is the same for all rows of a dispatch. What can differ between them is in their tasks.
// #include sampling/parts/sequence

// #struct Job lk_rows_job

@group(0) @binding(0) var<uniform> job: Job;
