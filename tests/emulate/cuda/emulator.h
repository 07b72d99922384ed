/* What emulated kernels call. docs/development.md says what the emulator checks. */
#ifndef TESTS_EMULATE_CUDA_EMULATOR_H
#define TESTS_EMULATE_CUDA_EMULATOR_H

#include <cuda_runtime.h>

#include <cstdint>

#pragma GCC visibility push(default)

namespace emulator
{

constexpr unsigned LANES = 32;
constexpr size_t MAX_ARGUMENT_BYTES = 4096;

struct ThreadIds {
    uint3 thread, block;
    dim3 block_size, grid_size;
    unsigned lane, cluster_size;
};

/* Of the running thread. */
extern __thread const ThreadIds *ids __attribute__((tls_model("initial-exec")));

/* Names the thread and its callers, and exits. */
[[noreturn]] void fault(const char *message);

/* Each thread calls `body` with a copy of the closure. */
cudaError_t launch(const cudaLaunchConfig_t &config, const void *kernel, void (*body)(const void *),
                   const void *closure, size_t size);

/* ---- Barriers and shuffles. All threads must call them from the same source line. ---- */

struct LaneValue {
    alignas(16) char bytes[32];
};

/* Returns the values of the warp's lanes, valid until the next call. It orders no memory. */
const LaneValue *exchange(const LaneValue &own, int line);
void sync_warp(int line);
bool sync_block(bool vote, int line); /* returns whether any thread voted */
void sync_cluster();
void arrive_in_cluster();
void wait_in_cluster();

/* ---- Memory ---- */

void wait_for_dependencies();
void launch_dependents();
void fence();
char *dynamic_shared();
void *map_shared_rank(void *own, unsigned block);

enum Access : uint8_t { READ, WRITE, ATOMIC, FETCH /* the source of a copy, which may race */ };
void access(const void *address, size_t size, Access kind);

/* ---- Copies, and the barriers that wait for them ---- */

enum class Reads : uint8_t { AGAIN, ONCE };

void cp_async(void *to, const void *from, bool exists);
void cp_async_commit();
void cp_async_wait(unsigned pending);

struct Mbarrier {
    int32_t bytes;
    uint8_t arrivals, awaited, phase, unused;

    void init(unsigned count);
    void arrive();
    void arrive_after_copies();
    void wait(unsigned parity);
    void expect_tx(unsigned size);
    void cp_async_bulk(void *to, const void *from, unsigned size, Reads = Reads::AGAIN);
};

} // namespace emulator

#pragma GCC visibility pop

#endif
