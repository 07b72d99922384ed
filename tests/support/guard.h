/* Buffers that end at a page which cannot be touched, so that an overrun faults at once. */
#ifndef TESTS_SUPPORT_GUARD_H
#define TESTS_SUPPORT_GUARD_H

#include <stdlib.h>
#include <sys/mman.h>
#include <unistd.h>

static inline size_t guard_slack(size_t size)
{
    const size_t page = (size_t)sysconf(_SC_PAGESIZE);
    return (page - size % page) % page;
}

/* Zeroed. */
static inline void *guarded_alloc(size_t size)
{
    const size_t page = (size_t)sysconf(_SC_PAGESIZE), usable = guard_slack(size) + size;
    char *base =
        mmap(NULL, usable + page, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (base == MAP_FAILED || mprotect(base + usable, page, PROT_NONE) != 0)
        abort();
    return base + guard_slack(size);
}

static inline void guarded_free(void *memory, size_t size)
{
    const size_t slack = guard_slack(size);
    if (memory)
        (void)munmap((char *)memory - slack, slack + size + (size_t)sysconf(_SC_PAGESIZE));
}

#endif
