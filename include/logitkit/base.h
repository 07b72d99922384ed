/* Statuses, element types and the conventions that all headers share.
 *
 * - A call that fails returns a status and leaves a one-line message for lk_last_error().
 * - A struct that starts with `size` is filled by its _INIT macro, then changed field by field. It
 *   only ever grows at the end, and fields past the caller's size take their defaults.
 * - Arguments are borrowed for the call unless its comment says otherwise.
 * - A function that creates a handle sets it to NULL on failure. Those that end one accept NULL.
 * - Use a handle from one thread at a time unless its comment says otherwise. */
#ifndef LOGITKIT_BASE_H
#define LOGITKIT_BASE_H

#include <stddef.h>
#include <stdint.h>

#define LK_VERSION "0.1.0"

#if defined(__GNUC__)
#define LK_API __attribute__((visibility("default")))
#define LK_PRINTF(text, first) __attribute__((format(printf, text, first)))
#else
#define LK_API
#define LK_PRINTF(text, first)
#endif

#ifdef __cplusplus
#define LK_BEGIN_DECLS extern "C" {
#define LK_END_DECLS }
#else
#define LK_BEGIN_DECLS
#define LK_END_DECLS
#endif

LK_BEGIN_DECLS

/* The numbers never change. */
typedef enum lk_status {
    LK_OK = 0,
    LK_ERR_ARGUMENT = 1,    /* a parameter is missing or out of range */
    LK_ERR_MEMORY = 2,      /* an allocation failed */
    LK_ERR_EMPTY = 3,       /* a row has no token left to choose */
    LK_ERR_NAN = 4,         /* a model produced a NaN logit */
    LK_ERR_LIMIT = 5,       /* an input is past a stated limit, such as a model's context */
    LK_ERR_UNSUPPORTED = 6, /* valid input that needs something logitkit lacks */
    LK_ERR_IO = 7,          /* a file could not be read or written */
    LK_ERR_FORMAT = 8,      /* a file is damaged or not what it claims to be */
    LK_ERR_NOT_FOUND = 9,   /* no such file or model */
    LK_ERR_NETWORK = 10,    /* a download failed */
    LK_ERR_DEVICE = 11,     /* a device is missing or failed */
    LK_ERR_CANCELLED = 12   /* a callback asked to stop */
} lk_status;

/* Element and block types, numbered as in GGUF. Logits are F32, F16 or BF16. */
typedef enum lk_type {
    LK_TYPE_F32 = 0,
    LK_TYPE_F16 = 1,
    LK_TYPE_Q4_0 = 2,
    LK_TYPE_Q5_0 = 6,
    LK_TYPE_Q8_0 = 8,
    LK_TYPE_Q4_K = 12,
    LK_TYPE_Q5_K = 13,
    LK_TYPE_Q6_K = 14,
    LK_TYPE_BF16 = 30
} lk_type;

/* Reports that `done` of `total` bytes of `what` are through; `total` is 0 while unknown. It runs
 * on the thread that made the call. Return nonzero to end that call with LK_ERR_CANCELLED. */
typedef int lk_progress_fn(void *user, const char *what, uint64_t done, uint64_t total);

/* The version of the library in use, in the form of LK_VERSION. */
LK_API const char *lk_version(void);

/* The message of this thread's latest failure. It lasts until the thread's next one. */
LK_API const char *lk_last_error(void);

/* Sets that message, for callbacks that return a status. Arguments may include lk_last_error().
 * Control characters become spaces, so the message stays one line. */
LK_API void lk_set_error(const char *format, ...) LK_PRINTF(1, 2);

LK_END_DECLS
#endif
