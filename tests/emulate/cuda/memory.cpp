/* The GPU's memory, and the check of each access to it. Every byte has the stamp of its latest
 * write, and a thread may touch it only if something has ordered that write before it. A race with
 * a read shows when the write happens to run first. */
#include "machine.h"

#include <algorithm>
#include <cstdlib>
#include <cstring>
#include <sys/mman.h>

namespace emulator
{

SharedMemory shared[MAX_CLUSTER];

namespace
{

/* Allocations start at a page, leave one free behind them, and never take an address twice. */
constexpr size_t PAGE = 4096, ADDRESSES = size_t{1} << 38;

struct Heap {
    Region span;
    Stamp *stamps;
    char **ends; /* of the allocation that each page is part of; or NULL */
    size_t next, used;
} heap;

std::vector<Region> pinned;

Stamp stamps_of_shared[sizeof shared];

size_t whole_pages(size_t size)
{
    return (size + PAGE - 1) / PAGE * PAGE;
}

size_t offset_of(const void *address)
{
    return (size_t)((const char *)address - heap.span.start);
}

inline bool is_ordered(Stamp write)
{
    const Thread &t = *running;
    const Block &block = machine->blocks[running_block()];
    return write.time < machine->sync.ordered || write.thread == t.number ||
           (write.thread / MAX_THREADS == running_block() && write.time < block.sync.ordered) ||
           (write.thread / LANES == t.number / LANES &&
            write.time < block.warps[t.number % MAX_THREADS / LANES].sync.ordered);
}

inline void check_global(Stamp write, Access kind)
{
    const bool is_pending = write.time > machine->settled && write.time < machine->launch_start;
    if (!running->has_waited && (is_pending || kind == WRITE || kind == ATOMIC))
        fault("it touches memory before awaiting the kernels that use it");
    if (write.time >= machine->launch_start && write.time < machine->cluster_start && kind == READ)
        fault("it reads what another cluster writes");
}

/* Of a wide access, one byte in four is enough to look at. */
inline void check(Stamp *stamps, size_t size, Access kind, bool is_global)
{
    for (const Stamp *s = stamps; s < stamps + size; s += 4) {
        if (is_global)
            check_global(*s, kind);
        if (s->time < machine->cluster_start || kind == FETCH)
            continue;
        if (s->in_flight)
            fault("it touches bytes that a copy is still to bring");
        if (!is_ordered(*s) && !(s->atomic && kind == ATOMIC) && !(is_global && kind == WRITE))
            fault("it races with another thread's write");
    }
    if (kind == WRITE || kind == ATOMIC)
        std::fill_n(stamps, size,
                    Stamp{machine->now, (uint16_t)running->number, kind == ATOMIC, false});
}

/* Where a shared variable is while its block does not run. */
char *saved_address(const void *address)
{
    return machine->statics.holds(address)
               ? shared[running_block()].statics + ((const char *)address - machine->statics.start)
               : (char *)address;
}

bool is_shared(const void *address)
{
    return Region{(char *)shared, sizeof shared}.holds(saved_address(address));
}

} // namespace

void *reserve(size_t size)
{
    void *memory = mmap(nullptr, size, PROT_READ | PROT_WRITE,
                        MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
    if (memory == MAP_FAILED)
        fault("the emulator cannot reserve its addresses");
    return memory;
}

void *allocate(size_t size)
{
    if (!heap.stamps)
        heap = {{(char *)reserve(ADDRESSES), ADDRESSES},
                (Stamp *)reserve(ADDRESSES * sizeof(Stamp)),
                (char **)reserve(ADDRESSES / PAGE * sizeof(char *)),
                0,
                0};
    if (size > MEMORY_BYTES - heap.used || heap.next + MEMORY_BYTES > ADDRESSES)
        return nullptr;
    char *memory = heap.span.start + heap.next;
    std::fill_n(heap.ends + heap.next / PAGE, whole_pages(size) / PAGE, memory + size);
    heap.used += whole_pages(size);
    heap.next += whole_pages(size) + PAGE;
    return memset(memory, 0xdb, size);
}

bool release(void *memory)
{
    if (!is_allocated(memory, 1) || offset_of(memory) % PAGE)
        return false;
    char **ends = heap.ends + offset_of(memory) / PAGE;
    const size_t size = whole_pages((size_t)(*ends - (char *)memory));
    std::fill_n(ends, size / PAGE, nullptr);
    madvise(memory, size, MADV_DONTNEED);
    madvise(heap.stamps + offset_of(memory), size * sizeof(Stamp), MADV_DONTNEED);
    heap.used -= size;
    return true;
}

bool is_allocated(const void *memory, size_t size)
{
    return heap.span.holds(memory) &&
           (uintptr_t)memory + size <= (uintptr_t)heap.ends[offset_of(memory) / PAGE];
}

void *pin(size_t size)
{
    char *memory = (char *)malloc(size);
    if (memory)
        pinned.push_back({memory, size});
    return memory;
}

void unpin(void *memory)
{
    const auto is_it = [&](Region region) { return region.start == memory; };
    pinned.erase(std::remove_if(pinned.begin(), pinned.end(), is_it), pinned.end());
    free(memory);
}

bool is_pinned(const void *memory, size_t size)
{
    return std::any_of(pinned.begin(), pinned.end(), [&](Region region) {
        return region.holds(memory) && region.holds((const char *)memory + size - 1);
    });
}

size_t free_bytes()
{
    return MEMORY_BYTES - heap.used;
}

Stamp *shared_stamps(const void *address, size_t size)
{
    if (!is_shared(address))
        fault("the address is not of shared memory");
    const auto offset = (size_t)(saved_address(address) - (char *)shared),
               block = offset / sizeof *shared;
    if (offset % sizeof *shared + size > offsetof(SharedMemory, dynamic) + machine->dynamic_bytes)
        fault("it goes past the launch's shared memory");
    if (!machine->blocks[block].sync.members)
        fault("it touches the shared memory of a block that has ended");
    return stamps_of_shared + offset;
}

void access(const void *address, size_t size, Access kind)
{
    if (!running) {
        if (heap.span.holds(address))
            fault("the host touches the GPU's memory");
    } else if (Region{(char *)machine, sizeof *machine}.holds(address)) {
        return;
    } else if (machine->statics.holds(address)) {
        check(stamps_of_shared + (saved_address(address) - (char *)shared), size, kind, false);
    } else if (is_allocated(address, size)) {
        check(heap.stamps + offset_of(address), size, kind, true);
    } else if (is_shared(address)) {
        check(shared_stamps(address, size), size, kind, false);
    } else if (!machine->image.holds(address) && address != &ids && !is_pinned(address, size)) {
        fault("the address is not in the GPU's memory");
    }
}

void wait_for_dependencies()
{
    running->has_waited = true;
}

void launch_dependents()
{
    machine->blocks[running_block()].launches_early |= !running->has_waited;
}

/* A kernel fences to publish its writes before it admits the next. */
void fence()
{
    machine->has_fenced = true;
}

char *dynamic_shared()
{
    return shared[running_block()].dynamic;
}

void *map_shared_rank(void *own, unsigned block)
{
    if (block >= running->ids.cluster_size || !is_shared(own))
        fault("the cluster has no such memory");
    const ptrdiff_t distance = (ptrdiff_t)block - running_block();
    return distance ? saved_address(own) + distance * (ptrdiff_t)sizeof *shared : own;
}

} // namespace emulator

/* What GCC calls under -fsanitize=thread. */
#define HOOKS(name, kind)                                             \
    extern "C" void __tsan_##name##_range(void *address, size_t size) \
    {                                                                 \
        emulator::access(address, size, emulator::kind);              \
    }                                                                 \
    HOOK(name, kind, 1)                                               \
    HOOK(name, kind, 2) HOOK(name, kind, 4) HOOK(name, kind, 8) HOOK(name, kind, 16)
#define HOOK(name, kind, size)                                          \
    extern "C" [[gnu::flatten]] void __tsan_##name##size(void *address) \
    {                                                                   \
        emulator::access(address, size, emulator::kind);                \
    }

HOOKS(read, READ)
HOOKS(write, WRITE)
HOOK(volatile_read, ATOMIC, 4)
HOOK(volatile_write, ATOMIC, 4)

extern "C" void __tsan_init()
{
}
