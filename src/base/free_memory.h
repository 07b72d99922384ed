/* How much more memory the process can take. */
#ifndef LK_BASE_FREE_MEMORY_H
#define LK_BASE_FREE_MEMORY_H

#include <stddef.h>

/* The least of the bytes that the system has available, that the process's cgroups have left, and
 * that its limits on address space and data have left. Cached files count as free. Where the system
 * does not say what is available, that is all of its memory. `proc` is a folder such as /proc. */
size_t lk_free_memory(const char *proc);

#endif
