#include "base/cpus.h"

#include "base/cgroup.h"
#include "base/memory.h"

#include <sched.h>
#include <unistd.h>

static size_t group_quota(const char *folder, int version)
{
    long long times[2] = {0, 0}; /* the CPU time allowed in each period, and the period */
    if (version == 2) {
        lk_read_numbers(folder, "cpu.max", "", times, 2);
    } else {
        lk_read_numbers(folder, "cpu.cfs_quota_us", "", &times[0], 1);
        lk_read_numbers(folder, "cpu.cfs_period_us", "", &times[1], 1);
    }
    return times[0] > 0 && times[1] > 0 ? lk_div_up((size_t)times[0], (size_t)times[1]) : SIZE_MAX;
}

size_t lk_cpu_quota(const char *process)
{
    return lk_cgroup_limit(process, "cpu", group_quota);
}

static size_t allowed_cpus(void)
{
#ifdef CPU_COUNT
    cpu_set_t allowed;
    if (sched_getaffinity(0, sizeof allowed, &allowed) == 0)
        return (size_t)CPU_COUNT(&allowed);
#endif
    const long online = sysconf(_SC_NPROCESSORS_ONLN);
    return online > 0 ? (size_t)online : 1;
}

size_t lk_cpu_count(void)
{
    return lk_min(allowed_cpus(), lk_cpu_quota("/proc/self"));
}
