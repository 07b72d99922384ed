/* Where a tensor lies in a file. Its bytes are read on demand, so a file never counts as memory. */
#ifndef LK_FORMAT_TENSOR_H
#define LK_FORMAT_TENSOR_H

#include "format/file.h"

#define LK_MAX_RANK 8
#define LK_MAX_SHARDS 512            /* files of one model */
#define LK_TYPE_OTHER ((lk_type)255) /* `type_name` says which */

/* The strings belong to the open file. */
typedef struct lk_tensor {
    const char *type_name;
    lk_type type;
    size_t rank;
    size_t shape[LK_MAX_RANK]; /* the outermost first */
    const char *path;
    int descriptor;
    uint64_t offset;
    size_t size;
} lk_tensor;

/* Reads `size` of its bytes, from byte `first` on. */
static inline lk_status lk_tensor_read(const lk_tensor *tensor, size_t first, size_t size,
                                       void *out)
{
    return lk_file_read(tensor->descriptor, tensor->path, tensor->offset + first, size, out);
}

/* Reads `count` values, from value `first` on. Both are whole blocks of a type that we have. */
lk_status lk_tensor_floats(const lk_tensor *tensor, size_t first, size_t count, float *values);

/* Nonzero if they have one shape, and types that we have. */
int lk_tensors_alike(const lk_tensor *a, const lk_tensor *b);

/* Sets *equal if they also have one type and the same bytes. */
lk_status lk_tensors_compare(const lk_tensor *a, const lk_tensor *b, int *equal);

#endif
