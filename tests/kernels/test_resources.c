/* The CPUs and the memory that a process has, read from mock-ups of /proc and of cgroups. */
#include "base/cpus.h"
#include "base/free_memory.h"
#include "base/memory.h"
#include "support/check.h"

#include <ftw.h>
#include <stdio.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <unistd.h>

/* Lines of mountinfo. Their mount points lie in the current folder. */
#define V2(root, mount) "30 24 0:26 " root " " mount " rw shared:4 - cgroup2 cgroup2 rw\n"
#define V1(root, mount, names) "31 24 0:27 " root " " mount " rw - cgroup cgroup rw," names "\n"
#define NONE SIZE_MAX

#define MIB ((size_t)1 << 20)

typedef struct machine {
    size_t want;
    const char *groups, *mounts, *files[5][2];
} machine;

static const machine quotas[] = {
    {2, "0::/\n", V2("/", "m"), {{"m/cpu.max", "200000 100000\n"}}},
    {1, "0::/\n", V2("/", "m"), {{"m/cpu.max", "10000 100000\n"}}},
    {3, "0::/\n", V2("/", "m"), {{"m/cpu.max", "125000 50000\n"}}},
    {NONE, "0::/\n", V2("/", "m"), {{"m/cpu.max", "max 100000\n"}}},
    {NONE, "0::/\n", V2("/", "m"), {{"m/cpu.max", "100000 0\n"}}},
    {NONE, "0::/a\n", V2("/", "m"), {{"m/b/cpu.max", "100000 100000\n"}}},
    {4,
     "0::/pod/a:b/c\n",
     V2("/", "m"),
     {{"m/pod/cpu.max", "400000 100000\n"},
      {"m/pod/a:b/cpu.max", "max 100000\n"},
      {"m/pod/a:b/c/cpu.max", "800000 100000\n"}}},
    {5,
     "0::/a\\x2db/c\n",
     V2("/a\\134x2db", "m\\040n"),
     {{"m n/cpu.max", "900000 100000\n"}, {"m n/c/cpu.max", "500000 100000\n"}}},
    {NONE, "0::/ab\n", V2("/a", "m"), {{"m/cpu.max", "100000 100000\n"}}},
    {NONE, "0::/../a\n", V2("/", "m"), {{"m/cpu.max", "100000 100000\n"}}},
    {6,
     "5:cpuset:/\n4:cpu,cpuacct:/docker/1\n0::/\n",
     V1("/", "s", "cpuset") V1("/docker/1", "m", "cpu,cpuacct") V2("/", "u"),
     {{"m/cpu.cfs_quota_us", "600000\n"},
      {"m/cpu.cfs_period_us", "100000\n"},
      {"s/cpu.cfs_quota_us", "100000\n"},
      {"s/cpu.cfs_period_us", "100000\n"}}},
    {7,
     "1:cpu:/a/b\n",
     V1("/", "m", "cpu"),
     {{"m/a/cpu.cfs_quota_us", "700000\n"},
      {"m/a/cpu.cfs_period_us", "100000\n"},
      {"m/a/b/cpu.cfs_quota_us", "-1\n"},
      {"m/a/b/cpu.cfs_period_us", "100000\n"}}},
    {NONE, "\n0\n0:\n0::\n1:cpu:/", "\n - cgroup2 \n1 - cgroup cpu", {{NULL}}},
};

/* Each has 100 MiB available, unless its files say otherwise. */
static const machine memories[] = {
    {100 * MIB, "0::/\n", V2("/", "m"), {{"m/memory.max", "max\n"}, {"m/memory.current", "5\n"}}},
    {0, "", "", {{"meminfo", "MemTotal: 9 kB\nMemAvailable: 0 kB\n"}}},
    {700, "0::/\n", V2("/", "m"), {{"m/memory.max", "1000\n"}, {"m/memory.current", "300\n"}}},
    {0, "0::/\n", V2("/", "m"), {{"m/memory.max", "1000\n"}, {"m/memory.current", "1300\n"}}},
    {200,
     "0::/\n",
     V2("/", "m"),
     {{"m/memory.max", "1000\n"}, {"m/memory.high", "500\n"}, {"m/memory.current", "300\n"}}},
    {630,
     "0::/\n",
     V2("/", "m"),
     {{"m/memory.max", "1000\n"},
      {"m/memory.current", "1000\n"},
      {"m/memory.stat", "anon 300\nfile 700\nshmem 70\ninactive_file 600\nactive_file 30\n"}}},
    {100,
     "0::/pod/a\n",
     V2("/", "m"),
     {{"m/pod/memory.max", "9000\n"},
      {"m/pod/memory.current", "8900\n"},
      {"m/pod/a/memory.max", "1000\n"},
      {"m/pod/a/memory.current", "10\n"}}},
    {450,
     "5:cpu:/\n4:memory:/docker/1\n",
     V1("/", "c", "cpu") V1("/docker/1", "m", "memory"),
     {{"m/memory.limit_in_bytes", "1000\n"},
      {"m/memory.usage_in_bytes", "600\n"},
      {"m/memory.stat", "active_file 1\ntotal_inactive_file 30\ntotal_active_file 20\n"},
      {"c/memory.limit_in_bytes", "1\n"}}},
    {100 * MIB,
     "4:memory:/\n",
     V1("/", "m", "memory"),
     {{"m/memory.limit_in_bytes", "9223372036854771712\n"}, {"m/memory.usage_in_bytes", "6\n"}}},
};

static void write_file(const char *path, const char *text)
{
    char folder[64];
    for (const char *slash = path; (slash = strchr(slash, '/')); slash++) {
        (void)snprintf(folder, sizeof folder, "%.*s", (int)(slash - path), path);
        (void)mkdir(folder, 0700);
    }
    FILE *file = fopen(path, "w");
    assert_true(file && fputs(text, file) >= 0 && fclose(file) == 0);
}

static int remove_entry(const char *path, const struct stat *info, int kind, struct FTW *place)
{
    (void)info, (void)kind, (void)place;
    return remove(path);
}

/* Lays the machine out in a folder that stands for /proc, and asks `measure` about `path` in it. */
static size_t measure_on(const machine *m, size_t (*measure)(const char *), const char *path)
{
    char folder[] = "/tmp/logitkit-cgroup-XXXXXX";
    assert_true(mkdtemp(folder) && chdir(folder) == 0);
    write_file("meminfo", "MemTotal: 999999 kB\nMemFree: 1 kB\nMemAvailable:   102400 kB\n");
    write_file("self/cgroup", m->groups);
    write_file("self/mountinfo", m->mounts);
    for (size_t i = 0; m->files[i][0]; i++)
        write_file(m->files[i][0], m->files[i][1]);
    const size_t got = measure(path);
    assert_true(chdir("/") == 0 && nftw(folder, remove_entry, 8, FTW_DEPTH | FTW_PHYS) == 0);
    return got;
}

static void the_tightest_quota_of_the_cgroups_counts(void **unused)
{
    (void)unused;
    assert_true(measure_on(&quotas[0], lk_cpu_quota, "absent") == NONE);
    for (size_t i = 0; i < LK_COUNT(quotas); i++) {
        const size_t cpus = measure_on(&quotas[i], lk_cpu_quota, "self");
        if (cpus != quotas[i].want)
            FAIL("case %zu: %zu CPUs; expected %zu", i, cpus, quotas[i].want);
    }
}

static void the_least_free_memory_counts(void **unused)
{
    (void)unused;
    for (size_t i = 0; i < LK_COUNT(memories); i++) {
        const size_t bytes = measure_on(&memories[i], lk_free_memory, ".");
        if (bytes != memories[i].want)
            FAIL("case %zu: %zu bytes; expected %zu", i, bytes, memories[i].want);
    }
    const size_t unknown = measure_on(&memories[0], lk_free_memory, "absent");
    assert_true(unknown >= lk_free_memory("/proc") && unknown < SIZE_MAX);
}

/* The limits are set as high as they go, and the process is said to have taken all but 3 MiB. */
static void the_limits_of_the_process_count(void **unused)
{
    (void)unused;
    for (int data = 0; data < 2; data++) {
        const unsigned char resource = data ? RLIMIT_DATA : RLIMIT_AS;
        struct rlimit old;
        assert_int_equal(getrlimit(resource, &old), 0);
        const struct rlimit limit = {lk_min(old.rlim_max, SIZE_MAX / 4) / MIB * MIB, old.rlim_max};
        char status[128];
        (void)snprintf(status, sizeof status, "Name:\tx\n%s:\t%zu kB\n", data ? "VmData" : "VmSize",
                       (size_t)(limit.rlim_cur - 3 * MIB) / 1024);
        const machine m = {3 * MIB, "", "", {{"self/status", status}}};
        assert_int_equal(setrlimit(resource, &limit), 0);
        struct rlimit set;
        assert_int_equal(getrlimit(resource, &set), 0);
        const size_t bytes = measure_on(&m, lk_free_memory, ".");
        assert_int_equal(setrlimit(resource, &old), 0);
        if (set.rlim_cur != limit.rlim_cur)
            skip(); /* an emulator ignores these limits */
        assert_int_equal(bytes, m.want);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(the_tightest_quota_of_the_cgroups_counts),
        cmocka_unit_test(the_least_free_memory_counts),
        cmocka_unit_test(the_limits_of_the_process_count),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
