/* Runs a launch's threads, each on a stack of its own, in an order that keeps changing. */
#include "machine.h"

#include <algorithm>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <execinfo.h>
#include <link.h>
#include <new>
#include <random>

/* Saves the stack pointer in *from, and goes on where `to` left off. */
extern "C" void switch_stacks(void **from, void *to);
asm(".text; switch_stacks:"
    "push %rbx; push %rbp; push %r12; push %r13; push %r14; push %r15;"
    "mov %rsp, (%rdi); mov %rsi, %rsp;"
    "pop %r15; pop %r14; pop %r13; pop %r12; pop %rbp; pop %rbx; pop %rax; jmp *%rax");
constexpr size_t SAVED_REGISTERS = 6;

extern "C" void *__tls_get_addr(const size_t module_and_offset[2]);

namespace emulator
{

Machine *machine;
__thread Thread *running __attribute__((tls_model("initial-exec")));
__thread const Place *place __attribute__((tls_model("initial-exec")));

namespace
{

constexpr int GARBAGE = 0xf7;

const Launch *current;
void *scheduler;
std::minstd_rand shuffle;

Block &own_block()
{
    return machine->blocks[running_block()];
}

Warp &own_warp()
{
    return own_block().warps[running->number % MAX_THREADS / LANES];
}

/* Lines that order no memory are negative. */
void open_if_full(Gate &gate)
{
    if (!gate.arrived || gate.arrived < gate.members)
        return;
    gate.ordered = gate.line > 0 ? ++machine->now : gate.ordered;
    gate.result = gate.votes;
    gate.votes = false;
    gate.arrived = 0;
    gate.round++;
}

/* Returns the round to wait out. */
uint8_t arrive(Gate &gate, int line)
{
    if (gate.arrived++ && gate.line != line)
        fault("threads meet from different lines");
    const uint8_t round = gate.round;
    gate.line = line;
    open_if_full(gate);
    return round;
}

void meet(Gate &gate, int line)
{
    sleep_while(gate.round, arrive(gate, line));
}

void run_thread()
{
    current->body(machine->closure);
    running->ended = true;
    for (Gate *gate : {&own_warp().gate, &own_block().gate, &machine->gate}) {
        gate->members--;
        open_if_full(*gate);
    }
    switch_stacks(&running->stack_pointer, scheduler);
}

uint3 coordinates(size_t index, dim3 size)
{
    return {(unsigned)(index % size.x), (unsigned)(index / size.x % size.y),
            (unsigned)(index / size.x / size.y)};
}

unsigned block_threads()
{
    return current->block.x * current->block.y * current->block.z;
}

void start_block(unsigned member, size_t index)
{
    Block &block = machine->blocks[member];
    block.gate = {};
    block.flights.clear();
    block.admits_early = false;
    for (Warp &warp : block.warps)
        warp.gate = {};
    memset(shared[member].statics, GARBAGE, machine->statics.size);
    memset(shared[member].dynamic, GARBAGE, machine->dynamic_bytes);
    for (unsigned i = 0; i < block_threads(); i++) {
        const unsigned number = member * MAX_THREADS + i;
        void **top = (void **)std::end(machine->stacks[number]);
        top[-1] = nullptr;
        top[-2] = (void *)run_thread;
        Thread &thread = machine->threads[number] = {};
        thread.place = {coordinates(i, current->block),
                        coordinates(index, current->grid),
                        current->block,
                        current->grid,
                        i % LANES,
                        current->cluster};
        thread.number = number;
        thread.stack_pointer = top - 2 - SAVED_REGISTERS;
        thread.has_awaited = !current->starts_early;
        for (Gate *gate : {&block.warps[i / LANES].gate, &block.gate, &machine->gate})
            gate->members++;
    }
}

/* Calls step(i) for each i below `count`, from anywhere and in either direction, until none returns
 * true. Returns whether any did. */
template <class Step> bool exhaust(unsigned count, Step step)
{
    for (bool ever = false;; ever = true) {
        const auto random = (unsigned)shuffle();
        bool any = false;
        for (unsigned i = 0, at = random / 2 % count; i < count; i++) {
            any |= step(random % 2 ? at : count - 1 - at);
            at = at + 1 < count ? at + 1 : 0;
        }
        if (!any)
            return ever;
    }
}

/* Each warp, and each block, gets as far ahead of the others as it can. */
bool run_block(unsigned member, unsigned &resident)
{
    const auto resume = [&](unsigned i) {
        Thread &thread = machine->threads[member * MAX_THREADS + i];
        if (i >= block_threads() || thread.ended ||
            (thread.watched && *thread.watched == thread.seen))
            return false;
        if (resident != member) {
            if (resident < MAX_CLUSTER)
                memcpy(shared[resident].statics, machine->statics.start, machine->statics.size);
            resident = member;
            memcpy(machine->statics.start, shared[member].statics, machine->statics.size);
        }
        running = &thread;
        place = &thread.place;
        switch_stacks(&scheduler, thread.stack_pointer);
        running = nullptr;
        return true;
    };
    return exhaust((block_threads() + LANES - 1) / LANES, [&](unsigned warp) {
        return exhaust(LANES, [&](unsigned lane) { return resume(warp * LANES + lane); });
    });
}

void run_cluster(size_t first_block)
{
    if (machine->now > INT32_MAX)
        fault("the emulator's clock has run out");
    machine->cluster_start = ++machine->now;
    machine->gate = {};
    for (unsigned member = 0; member < current->cluster; member++)
        start_block(member, first_block + member);
    unsigned resident = MAX_CLUSTER;
    exhaust(current->cluster, [&](unsigned member) { return run_block(member, resident); });

    for (unsigned member = 0; member < current->cluster; member++) {
        bool has_awaited = false;
        for (unsigned i = 0; i < block_threads(); i++) {
            running = &machine->threads[member * MAX_THREADS + i];
            has_awaited |= running->has_awaited;
            if (!running->ended)
                fault("it waits for ever");
        }
        if (!own_block().flights.empty())
            fault("the block ended with copies on their way");
        machine->has_awaited |= has_awaited;
        machine->holds_back |= has_awaited && !own_block().admits_early;
    }
    running = nullptr;
}

int find_kernels(dl_phdr_info *module, size_t, void *)
{
    Span image = {(char *)module->dlpi_addr, 0};
    size_t static_bytes = 0;
    for (const auto *p = module->dlpi_phdr; p < module->dlpi_phdr + module->dlpi_phnum; p++) {
        image.size = p->p_type == PT_LOAD ? p->p_vaddr + p->p_memsz : image.size;
        static_bytes = p->p_type == PT_TLS ? p->p_memsz : static_bytes;
    }
    if (!image.holds(current->kernel))
        return 0;
    if (static_bytes > MAX_STATIC_BYTES)
        fault("the kernels have more than MAX_STATIC_BYTES of shared memory");
    const size_t start[2] = {module->dlpi_tls_modid, 0};
    machine->image = image;
    machine->statics = {(char *)__tls_get_addr(start), static_bytes};
    return 1;
}

} // namespace

void run(const Launch &launch)
{
    if (!machine)
        machine = new (reserve(sizeof *machine)) Machine;
    current = &launch;
    dl_iterate_phdr(find_kernels, nullptr);
    memcpy(machine->closure, launch.closure.data(), launch.closure.size());
    machine->dynamic_bytes = launch.dynamic_bytes;
    if (!launch.starts_early || machine->has_fenced)
        machine->settled = machine->now;
    else if (machine->holds_back)
        machine->settled = std::max(machine->settled, machine->launch_start - 1);
    machine->launch_start = ++machine->now;
    machine->has_fenced = machine->has_awaited = machine->holds_back = false;

    const size_t clusters = size_t{launch.grid.x} * launch.grid.y * launch.grid.z / launch.cluster;
    const bool backwards = shuffle() % 2;
    for (size_t i = 0; i < clusters; i++)
        run_cluster((backwards ? clusters - 1 - i : i) * launch.cluster);
    if (!machine->has_awaited)
        fault("a kernel ended without awaiting the earlier ones");
}

void sleep_while(const uint8_t &watched, uint8_t seen)
{
    running->watched = &watched;
    running->seen = seen;
    switch_stacks(&running->stack_pointer, scheduler);
}

void fault(const char *message)
{
    if (running) {
        const Place &p = running->place;
        fprintf(stderr, "block (%u, %u, %u), thread (%u, %u, %u): ", p.block.x, p.block.y,
                p.block.z, p.thread.x, p.thread.y, p.thread.z);
    }
    fprintf(stderr, "%s\n", message);
    void *frames[12];
    backtrace_symbols_fd(frames, backtrace(frames, std::size(frames)), 2);
    _Exit(EXIT_FAILURE);
}

const Offer *exchange(const Offer &own, int line)
{
    Warp &warp = own_warp();
    Offer *offers = warp.offers[warp.gate.round % 2];
    offers[running->place.lane] = own;
    meet(warp.gate, -line);
    return offers;
}

void sync_warp(int line)
{
    meet(own_warp().gate, line);
}

bool sync_block(bool vote, int line)
{
    Gate &gate = own_block().gate;
    gate.votes |= vote;
    meet(gate, line);
    return gate.result;
}

void sync_cluster()
{
    meet(machine->gate, 1);
}

void arrive_in_cluster()
{
    running->cluster_round = arrive(machine->gate, -1);
}

void wait_in_cluster()
{
    sleep_while(machine->gate.round, running->cluster_round);
}

} // namespace emulator
