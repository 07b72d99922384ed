/* An arena of device buffers, matrices and plans that are freed together, and copy helpers. */
#ifndef LK_BACKEND_ARENA_H
#define LK_BACKEND_ARENA_H

#include "backend/backend.h"

/* Starts as {device}. Errors are sticky: after a failure `status` holds it and further requests do
 * nothing, so a series of requests needs one check, before any result is used. */
typedef struct lk_arena {
    lk_device *device;
    lk_status status;
    struct lk_arena_item *items;
    size_t count, capacity;
} lk_arena;

/* A buffer of `count` elements, filled from `data` or else with zeros. */
lk_memory lk_arena_memory(lk_arena *arena, size_t count, size_t size, const void *data);

lk_matrix *lk_arena_matrix(lk_arena *arena, lk_type type, size_t rows, size_t columns);
lk_plan *lk_arena_plan(lk_arena *arena, const lk_op *ops, size_t op_count, size_t max_inputs);

/* Destroys all that the arena holds. It can then be used again. */
void lk_arena_clear(lk_arena *arena);

/* Buffers outside an arena. Each leaves zeroes where it frees or fails. */
void lk_memory_free(lk_device *device, lk_memory *memory);
lk_status lk_memory_replace(lk_device *device, lk_memory *memory, size_t size);

/* Makes *wider, of `rows` rows of `size` bytes, whose first `old_rows` start with those
 * of `old`. */
lk_status lk_memory_widened(lk_device *device, lk_memory old, size_t old_rows, size_t rows,
                            size_t size, lk_memory *wider);

static inline lk_memory lk_slice(lk_memory memory, size_t offset, size_t size)
{
    return (lk_memory){memory.buffer, memory.offset + offset, size};
}

/* These two move the first `size` bytes of the memory. */
static inline lk_status lk_write(lk_device *device, lk_memory to, const void *from, size_t size)
{
    return device->backend->write(device, lk_slice(to, 0, size), from);
}

static inline lk_status lk_read(lk_device *device, lk_memory from, void *to, size_t size)
{
    return device->backend->read(device, lk_slice(from, 0, size), to);
}

/* Writes `size` bytes, starting `offset` bytes into the memory. */
static inline lk_status lk_write_at(lk_device *device, lk_memory to, size_t offset,
                                    const void *from, size_t size)
{
    return device->backend->write(device, lk_slice(to, offset, size), from);
}

static inline lk_status lk_run(lk_device *device, lk_plan *plan, size_t inputs)
{
    return device->backend->plans_run(device, &(lk_plan_run){plan, inputs}, 1);
}

#endif
