/* Failing with a message, and reading the caller's sized structs. */
#ifndef LK_BASE_STATUS_H
#define LK_BASE_STATUS_H

#include <logitkit/base.h>

#include <string.h>

#define LK_MESSAGE_SIZE 1024

/* Sets the thread's message and yields `status`. A macro, so that analysers see the value. */
#define lk_fail(status, ...) (lk_set_error(__VA_ARGS__), (status))

/* Returns from the function if `call` fails. Only for code that holds nothing to release. */
#define LK_TRY(call)                    \
    do {                                \
        const lk_status tried = (call); \
        if (tried != LK_OK)             \
            return tried;               \
    } while (0)

/* Copies a caller's struct, which starts with its size, over the defaults in `own`, which keeps its
 * own size. `given` may be NULL. `name` is the struct's, for the message. */
static inline lk_status lk_adopt(void *own, const void *given, const char *name)
{
    if (!given)
        return LK_OK;
    const size_t own_size = *(const size_t *)own, size = *(const size_t *)given;
    if (size <= sizeof size || size > own_size)
        return lk_fail(LK_ERR_ARGUMENT,
                       "%s.size is %zu; expected %zu, as its _INIT macro sets in this version",
                       name, size, own_size);
    memcpy((char *)own + sizeof size, (const char *)given + sizeof size, size - sizeof size);
    return LK_OK;
}

/* Element `index` of a caller's array of such structs, whose size is their stride. */
static inline const void *lk_sized_at(const void *array, size_t index)
{
    return (const char *)array + index * *(const size_t *)array;
}

#endif
