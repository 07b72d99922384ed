#include "format/tensor.h"

#include "base/blocks.h"
#include "base/memory.h"

#define CHUNK ((size_t)1 << 20)

lk_status lk_tensor_floats(const lk_tensor *tensor, size_t first, size_t count, float *values)
{
    const size_t size = lk_row_size(tensor->type, count);
    void *stored = lk_alloc(size, 1);
    if (!stored)
        return LK_ERR_MEMORY;
    const lk_status status = lk_tensor_read(tensor, lk_row_size(tensor->type, first), size, stored);
    if (status == LK_OK)
        lk_dequantize(tensor->type, stored, count, values);
    free(stored);
    return status;
}

int lk_tensors_alike(const lk_tensor *a, const lk_tensor *b)
{
    return a->type != LK_TYPE_OTHER && b->type != LK_TYPE_OTHER && a->rank == b->rank &&
           memcmp(a->shape, b->shape, a->rank * sizeof *a->shape) == 0;
}

lk_status lk_tensors_compare(const lk_tensor *a, const lk_tensor *b, int *equal)
{
    *equal = lk_tensors_alike(a, b) && a->type == b->type;
    char *room = lk_alloc(2, CHUNK);
    lk_status status = room ? LK_OK : LK_ERR_MEMORY;
    for (size_t done = 0; status == LK_OK && *equal && done < a->size; done += CHUNK) {
        const size_t size = lk_min(CHUNK, a->size - done);
        status = lk_tensor_read(a, done, size, room);
        if (status == LK_OK)
            status = lk_tensor_read(b, done, size, room + CHUNK);
        *equal = memcmp(room, room + CHUNK, size) == 0;
    }
    free(room);
    return status;
}
