/* The emulator's state. One cluster exists at a time, and one of its threads runs until
 * it waits. */
#ifndef TESTS_EMULATE_CUDA_MACHINE_H
#define TESTS_EMULATE_CUDA_MACHINE_H

#include "emulator.h"

#include <vector>

namespace emulator
{

/* Those of an H100, the largest GPU that is emulated. Only its memory is smaller. */
constexpr unsigned MAX_THREADS = 1024, MAX_CLUSTER = 16;
constexpr size_t MAX_DYNAMIC_BYTES = 227 << 10, MEMORY_BYTES = size_t{1} << 30;

constexpr size_t MAX_STATIC_BYTES = 512 << 10;   /* of all kernels together */
constexpr size_t STACK_BYTES = (64 << 10) + 320; /* uneven, to spread the stacks over the cache */

/* The clock ticks whenever something orders memory. */
using Time = uint32_t;

/* A byte's latest write. */
struct Stamp {
    Time time;
    uint16_t thread; /* in its cluster */
    bool atomic, in_flight;
};

/* The barrier of a warp, block or cluster. Threads wait until all its members have arrived. */
struct SyncPoint {
    unsigned members, arrived;
    int line;
    uint8_t round;
    bool votes, result;
    Time ordered; /* what the members wrote before then, they all see */
};

struct Warp {
    SyncPoint sync;
    LaneValue values[2][LANES];
};

/* An asynchronous copy into shared memory that no thread has waited for yet. */
struct AsyncCopy {
    char *to;
    size_t size;
    unsigned group;          /* of its thread's copies */
    const Mbarrier *barrier; /* or NULL, while its thread has it */
};

struct Block {
    SyncPoint sync;
    Warp warps[MAX_THREADS / LANES];
    std::vector<AsyncCopy> copies;
    bool launches_early; /* it called launch_dependents() before wait_for_dependencies() */
};

struct Thread {
    ThreadIds ids;
    unsigned number; /* MAX_THREADS for each earlier block, plus that in its own */
    void *stack_pointer;
    bool ended, has_waited;
    const uint8_t *watched; /* it sleeps while this is `seen` */
    uint8_t seen, cluster_round;
    unsigned groups;
    std::vector<AsyncCopy> copies;
};

/* __shared__ variables are the kernels' thread-local ones. Blocks take turns to have
 * theirs there. */
struct SharedMemory {
    char statics[MAX_STATIC_BYTES];
    alignas(1024) char dynamic[MAX_DYNAMIC_BYTES];
};

struct Region {
    char *start;
    size_t size;

    bool holds(const void *address) const
    {
        return (uintptr_t)address - (uintptr_t)start < size;
    }
};

struct Machine {
    Time now, launch_start, cluster_start;
    Time settled; /* writes until then are done even for a kernel that starts early */
    bool has_fenced, has_waited; /* any thread of the launch */
    bool holds_back;             /* a block launched dependents only after its own wait */
    Region image, statics; /* the kernels' code and constants, and their thread-local variables */
    size_t dynamic_bytes;
    alignas(16) char closure[MAX_ARGUMENT_BYTES];

    SyncPoint sync; /* the cluster's */
    Block blocks[MAX_CLUSTER];
    Thread threads[MAX_CLUSTER * MAX_THREADS];
    char stacks[MAX_CLUSTER * MAX_THREADS][STACK_BYTES];
};

#pragma GCC visibility push(hidden)

extern Machine *machine;
extern SharedMemory shared[MAX_CLUSTER];
/* NULL in the host's code. */
extern __thread Thread *running __attribute__((tls_model("initial-exec")));

inline unsigned running_block()
{
    return running->number / MAX_THREADS;
}

struct KernelLaunch {
    dim3 grid, block;
    unsigned cluster;
    size_t dynamic_bytes;
    bool starts_early;
    const void *kernel;
    void (*body)(const void *);
    std::vector<char> closure;
};

void run(const KernelLaunch &launch);
/* Lets other threads run for as long as that byte is `seen`. */
void sleep_while(const uint8_t &watched, uint8_t seen);

void *reserve(size_t size);  /* zeroed pages, which cost nothing until they are touched */
void *allocate(size_t size); /* NULL if the GPU is full */
bool release(void *memory);
bool is_allocated(const void *memory, size_t size);
void *pin(size_t size); /* host memory that kernels may touch */
void unpin(void *memory);
bool is_pinned(const void *memory, size_t size);
size_t free_bytes();
Stamp *shared_stamps(const void *address, size_t size);

#pragma GCC visibility pop

} // namespace emulator

#endif
