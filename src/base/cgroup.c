/* A process's `cgroup` file names its group in each hierarchy, and `mountinfo` says where a part of
 * that hierarchy is mounted. See cgroups(7) and proc(5). */
#include "base/cgroup.h"

#include "base/memory.h"

#include <stdio.h>

#define PATH_SIZE 4096

/* The question, and the group of one hierarchy. */
typedef struct query {
    const char *controller;
    lk_cgroup_limit_fn *limit;
    const char *group;
    int version;
} query;

static FILE *open_in(const char *folder, const char *name)
{
    char path[PATH_SIZE];
    const int size = snprintf(path, sizeof path, "%s/%s", folder, name);
    return size > 0 && size < PATH_SIZE ? fopen(path, "re") : NULL;
}

void lk_read_numbers(const char *folder, const char *name, const char *label, long long *numbers,
                     size_t count)
{
    char line[256];
    FILE *file = open_in(folder, name);
    if (!file)
        return;
    while (fgets(line, sizeof line, file))
        if (strncmp(line, label, strlen(label)) == 0) {
            char *at = line + strlen(label), *end;
            for (size_t i = 0; i < count; i++, at = end) {
                const long long number = strtoll(at, &end, 10);
                if (end != at)
                    numbers[i] = number;
            }
            break;
        }
    (void)fclose(file);
}

/* The least limit from the group up to `root`, which is the group that is mounted at `mount`. */
static size_t nested_limit(const char *mount, const char *root, const query *q)
{
    const char *group = q->group;
    const size_t shared = strcmp(root, "/") == 0 ? 0 : strlen(root);
    if (strncmp(group, root, shared) != 0 || (group[shared] && group[shared] != '/') ||
        strncmp(group + shared, "/..", 3) == 0)
        return SIZE_MAX; /* the group lies outside this mount */
    char folder[PATH_SIZE];
    const int size = snprintf(folder, sizeof folder, "%s%s", mount, group + shared);
    if (size < 0 || size >= PATH_SIZE)
        return SIZE_MAX;
    size_t least = q->limit(folder, q->version);
    for (char *slash; (slash = strrchr(folder + strlen(mount), '/'));) {
        *slash = 0;
        least = lk_min(least, q->limit(folder, q->version));
    }
    return least;
}

static int lists(char *names, const char *wanted)
{
    for (const char *name; (name = strsep(&names, ",\n"));)
        if (strcmp(name, wanted) == 0)
            return 1;
    return 0;
}

/* A path in mountinfo has its spaces and backslashes in octal, as in \040. */
static char *unescape(char *path)
{
    char *out = path;
    for (const char *c = path; *c; out++) {
        const int escaped = *c == '\\' && strspn(c + 1, "01234567") >= 3;
        *out = (char)(escaped ? (c[1] - '0') * 64 + (c[2] - '0') * 8 + (c[3] - '0') : *c);
        c += escaped ? 4 : 1;
    }
    *out = 0;
    return path;
}

/* The line is "ID PARENT DEVICE ROOT MOUNT OPTIONS... - TYPE SOURCE OPTIONS". */
static size_t mount_limit(char *line, const query *q)
{
    char *tail = strstr(line, q->version == 2 ? " - cgroup2 " : " - cgroup "), *fields[5];
    if (!tail || (q->version == 1 && !lists(strrchr(tail, ' ') + 1, q->controller)))
        return SIZE_MAX;
    for (size_t i = 0; i < LK_COUNT(fields); i++)
        if (!(fields[i] = strsep(&line, " ")))
            return SIZE_MAX;
    return nested_limit(unescape(fields[4]), unescape(fields[3]), q);
}

static size_t hierarchy_limit(const char *process, const query *q)
{
    FILE *mounts = open_in(process, "mountinfo");
    char *line = NULL;
    size_t least = SIZE_MAX, capacity = 0;
    if (!mounts)
        return least;
    while (getline(&line, &capacity, mounts) > 0)
        least = lk_min(least, mount_limit(line, q));
    free(line);
    (void)fclose(mounts);
    return least;
}

size_t lk_cgroup_limit(const char *process, const char *controller, lk_cgroup_limit_fn *limit)
{
    FILE *groups = open_in(process, "cgroup");
    char *line = NULL;
    size_t least = SIZE_MAX, capacity = 0;
    if (!groups)
        return least;
    /* A line is "ID:CONTROLLERS:GROUP", and in version 2 it lists no controllers. */
    while (getline(&line, &capacity, groups) > 0) {
        char *rest = line;
        (void)strsep(&rest, ":");
        char *controllers = strsep(&rest, ":");
        const char *group = strsep(&rest, "\n");
        const int version = !group ? 0 : !*controllers ? 2 : lists(controllers, controller);
        if (version)
            least = lk_min(least,
                           hierarchy_limit(process, &(query){controller, limit, group, version}));
    }
    free(line);
    (void)fclose(groups);
    return least;
}
