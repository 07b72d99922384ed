/* Copies into shared memory. Their bytes move at once, but no thread may touch them until one has
 * waited for them. */
#include "machine.h"

#include <algorithm>
#include <cstring>

namespace emulator
{
namespace
{

AsyncCopy start_copy(void *to, const void *from, size_t size, const Mbarrier *barrier)
{
    if ((uintptr_t)to % std::min<size_t>(size, 16))
        fault("a copy is not aligned");
    access(to, size, WRITE);
    Stamp *stamps = shared_stamps(to, size);
    std::for_each(stamps, stamps + size, [](Stamp &stamp) { stamp.in_flight = 1; });
    memcpy(to, from, size);
    return {(char *)to, size, running->groups, barrier};
}

void check_source(const void *from, size_t size)
{
    if (((uintptr_t)from | size) % 16 || !is_allocated(from, size))
        fault("a copy's source is not aligned memory of the GPU");
    access(from, size, FETCH);
}

/* What a barrier brings is there for all threads. Other copies are as their thread's writes. */
template <class Due> void complete(std::vector<AsyncCopy> &copies, Due is_due)
{
    const auto completes = [&](const AsyncCopy &copy) {
        if (!is_due(copy))
            return false;
        std::fill_n(shared_stamps(copy.to, copy.size), copy.size, Stamp{});
        if (!copy.barrier)
            access(copy.to, copy.size, WRITE);
        return true;
    };
    copies.erase(std::remove_if(copies.begin(), copies.end(), completes), copies.end());
}

std::vector<AsyncCopy> &copies_of(unsigned block)
{
    return machine->blocks[block].copies;
}

void count(Mbarrier &barrier, int arrivals, int32_t bytes)
{
    shared_stamps(&barrier, sizeof barrier);
    if (barrier.unused)
        fault("the barrier has not been initialised");
    barrier.awaited = (uint8_t)(barrier.awaited - arrivals);
    barrier.bytes += bytes;
    if (!barrier.awaited && !barrier.bytes) {
        barrier.awaited = barrier.arrivals;
        barrier.phase ^= 1;
    }
}

} // namespace

void cp_async(void *to, const void *from, bool exists)
{
    static const char zeros[16] = {};
    if (exists)
        check_source(from, sizeof zeros);
    running->copies.push_back(start_copy(to, exists ? from : zeros, sizeof zeros, nullptr));
}

void cp_async_commit()
{
    running->groups++;
}

void cp_async_wait(unsigned pending)
{
    complete(running->copies,
             [&](const AsyncCopy &c) { return c.group + pending < running->groups; });
}

void Mbarrier::init(unsigned count)
{
    access(this, sizeof *this, WRITE);
    *this = {0, (uint8_t)count, (uint8_t)count, 0, 0};
}

void Mbarrier::arrive()
{
    count(*this, 1, 0);
}

void Mbarrier::arrive_after_copies()
{
    for (const AsyncCopy &c : running->copies)
        copies_of(running_block()).push_back({c.to, c.size, 0, this});
    running->copies.clear();
    arrive();
}

void Mbarrier::wait(unsigned parity)
{
    count(*this, 0, 0);
    sleep_while(phase, (uint8_t)parity);
    complete(copies_of(running_block()), [&](const AsyncCopy &c) { return c.barrier == this; });
}

void Mbarrier::expect_tx(unsigned size)
{
    count(*this, 0, (int32_t)size);
}

void Mbarrier::cp_async_bulk(void *to, const void *from, unsigned size, Reads)
{
    check_source(from, size);
    copies_of(running_block()).push_back(start_copy(to, from, size, this));
    count(*this, 0, -(int32_t)size);
}

} // namespace emulator
