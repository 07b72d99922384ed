/* The device under test, which is an engine's, and its memory.
 *
 * A test builds its inputs and outputs in scratch() memory, as for the CPU, and hands the device
 * their *twins*. A twin starts as a copy, so that of an output is poisoned. */
#ifndef TESTS_WEBGPU_GPU_H
#define TESTS_WEBGPU_GPU_H

#include "quant/blocks.h"
#include "sampling/inputs.h"
#include "sampling/outputs.h"
#include "support/device.h"
#include "support/wgpu_engine.h"

#define CHECK_ERROR(call, status, words) \
    CHECK((call) == (status) && strstr(lk_last_error(), words), "%s: %s", #call, lk_last_error())

extern wgpu_engine wgpu;
extern lk_device *gpu;
extern lk_sampler *cpu_sampler; /* the reference */

/* False, with a message, if the machine has no device. */
bool gpu_open(void);
void gpu_close(void);

/* These take the start of a scratch() block, or NULL. The second submits the recorded runs. */
lk_webgpu_array twin(const void *memory);
void copy_from_twin(void *memory);

/* Records into the pass that the next copy_from_twin() ends. */
void record(const lk_webgpu_work *work);

/* As random_logits(), without candidate lists. */
lk_logits dense_logits(uint64_t *random, size_t max_rows);
lk_webgpu_logits logits_twin(const lk_logits *logits);

/* Each file's tests. They return the number of failures. */
int run_arithmetic_tests(void);
int run_gate_up_tests(void);
int run_sample_tests(void);
int run_step_tests(void);
int run_submit_tests(void);
int run_transfer_tests(void);

#endif
