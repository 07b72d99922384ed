#include "base/free_memory.h"

#include "base/cgroup.h"
#include "base/memory.h"

#include <stdio.h>
#include <sys/resource.h>
#include <unistd.h>

/* The number after `label` times `unit`, or `absent`. */
static size_t read_size(const char *folder, const char *name, const char *label, size_t unit,
                        size_t absent)
{
    long long number = -1;
    lk_read_numbers(folder, name, label, &number, 1);
    if (number < 0)
        return absent;
    return (unsigned long long)number < SIZE_MAX ? lk_mul((size_t)number, unit) : SIZE_MAX;
}

static size_t less(size_t bytes, size_t taken)
{
    return bytes - lk_min(bytes, taken);
}

/* A group's use includes the files that it has read, such as a model's, which the kernel drops
 * before it refuses memory. */
static size_t group_free(const char *folder, int version)
{
    static const struct {
        const char *limit, *usage, *active_files, *inactive_files;
    } names[] = {
        {"memory.limit_in_bytes", "memory.usage_in_bytes", "total_active_file ",
         "total_inactive_file "},
        {"memory.max", "memory.current", "active_file ", "inactive_file "},
    };
    const size_t v = version == 2;
    const size_t limit = lk_min(read_size(folder, names[v].limit, "", 1, SIZE_MAX),
                                read_size(folder, "memory.high", "", 1, SIZE_MAX));
    if (limit == SIZE_MAX)
        return limit;
    const size_t files = lk_add(read_size(folder, "memory.stat", names[v].active_files, 1, 0),
                                read_size(folder, "memory.stat", names[v].inactive_files, 1, 0));
    return less(limit, less(read_size(folder, names[v].usage, "", 1, 0), files));
}

/* libc takes `resource` as an int or as an unsigned enum. A byte converts to both. */
static size_t resource_free(const char *process, unsigned char resource, const char *label)
{
    struct rlimit limit;
    if (getrlimit(resource, &limit) != 0 || limit.rlim_cur == RLIM_INFINITY ||
        limit.rlim_cur >= SIZE_MAX)
        return SIZE_MAX;
    return less((size_t)limit.rlim_cur, read_size(process, "status", label, 1024, 0));
}

size_t lk_free_memory(const char *proc)
{
    char process[256];
    (void)snprintf(process, sizeof process, "%s/self", proc);
    const size_t physical = lk_mul((size_t)sysconf(_SC_PHYS_PAGES), (size_t)sysconf(_SC_PAGESIZE));
    size_t least = read_size(proc, "meminfo", "MemAvailable:", 1024, physical);
    least = lk_min(least, lk_cgroup_limit(process, "memory", group_free));
    least = lk_min(least, resource_free(process, RLIMIT_AS, "VmSize:"));
    return lk_min(least, resource_free(process, RLIMIT_DATA, "VmData:"));
}
