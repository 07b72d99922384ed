/* The limits that Linux's control groups, of version 1 or 2, set on a process. */
#ifndef LK_BASE_CGROUP_H
#define LK_BASE_CGROUP_H

#include <stddef.h>

/* What the one group at `folder` allows, or SIZE_MAX. */
typedef size_t lk_cgroup_limit_fn(const char *folder, int version);

/* The least `limit` of a process's groups under a controller, such as "cpu", and of their parents.
 * SIZE_MAX if there is none, or it cannot be read. `process` is a folder such as /proc/self. */
size_t lk_cgroup_limit(const char *process, const char *controller, lk_cgroup_limit_fn *limit);

/* Reads the numbers after `label` in the first line that starts with it, from one of the kernel's
 * files. Where there is no number, or a word such as "max", `numbers` stays as it was. */
void lk_read_numbers(const char *folder, const char *name, const char *label, long long *numbers,
                     size_t count);

#endif
