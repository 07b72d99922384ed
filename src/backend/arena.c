#include "backend/arena.h"

#include "base/memory.h"

/* Only one of the three is set. */
typedef struct lk_arena_item {
    lk_buffer *buffer;
    lk_matrix *matrix;
    lk_plan *plan;
} item;

static item *add_item(lk_arena *arena)
{
    if (arena->status == LK_OK)
        arena->status = lk_reserve(&arena->items, &arena->capacity, arena->count + 1, sizeof(item));
    if (arena->status != LK_OK)
        return NULL;
    arena->items[arena->count] = (item){0};
    return &arena->items[arena->count++];
}

lk_memory lk_arena_memory(lk_arena *arena, size_t count, size_t size, const void *data)
{
    lk_device *device = arena->device;
    lk_memory memory = {NULL, 0, lk_mul(count, size)};
    item *added = add_item(arena);
    if (!added)
        return memory;
    arena->status = device->backend->buffer_create(device, memory.size, &added->buffer);
    memory.buffer = added->buffer;
    if (arena->status == LK_OK && data)
        arena->status = lk_write(device, memory, data, memory.size);
    return memory;
}

lk_matrix *lk_arena_matrix(lk_arena *arena, lk_type type, size_t rows, size_t columns)
{
    lk_device *device = arena->device;
    item *added = add_item(arena);
    if (!added)
        return NULL;
    arena->status = device->backend->matrix_create(device, type, rows, columns, &added->matrix);
    return arena->status == LK_OK ? added->matrix : NULL;
}

lk_plan *lk_arena_plan(lk_arena *arena, const lk_op *ops, size_t op_count, size_t max_inputs)
{
    lk_device *device = arena->device;
    item *added = add_item(arena);
    if (!added)
        return NULL;
    arena->status = device->backend->plan_create(device, ops, op_count, max_inputs, &added->plan);
    return arena->status == LK_OK ? added->plan : NULL;
}

void lk_arena_clear(lk_arena *arena)
{
    lk_device *device = arena->device;
    while (arena->count) {
        const item *last = &arena->items[--arena->count];
        device->backend->plan_destroy(device, last->plan);
        device->backend->matrix_destroy(device, last->matrix);
        device->backend->buffer_destroy(device, last->buffer);
    }
    free(arena->items);
    *arena = (lk_arena){.device = device};
}

void lk_memory_free(lk_device *device, lk_memory *memory)
{
    device->backend->buffer_destroy(device, memory->buffer);
    *memory = (lk_memory){0};
}

lk_status lk_memory_replace(lk_device *device, lk_memory *memory, size_t size)
{
    lk_memory_free(device, memory);
    memory->size = size;
    const lk_status status = device->backend->buffer_create(device, size, &memory->buffer);
    if (status != LK_OK)
        lk_memory_free(device, memory);
    return status;
}

lk_status lk_memory_widened(lk_device *device, lk_memory old, size_t old_rows, size_t rows,
                            size_t size, lk_memory *wider)
{
    *wider = (lk_memory){0};
    LK_TRY(lk_memory_replace(device, wider, lk_mul(rows, size)));
    if (!old.buffer)
        return LK_OK;
    const lk_status status = device->backend->copy(device, lk_slice(*wider, 0, old_rows * size),
                                                   old, old_rows, old.size / old_rows);
    if (status != LK_OK)
        lk_memory_free(device, wider);
    return status;
}
