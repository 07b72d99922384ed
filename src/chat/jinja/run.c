#include "chat/jinja/run.h"

#include "base/utf8.h"

#include <stdarg.h>
#include <stdio.h>

#define BASE_STEPS ((uint64_t)1 << 24)
#define STEPS_PER_BYTE 128
#define BASE_SIZE ((size_t)64 << 20)
#define SIZE_PER_BYTE 48

lk_jinja_run lk_jinja_run_start(size_t input_size)
{
    /* No size of a value then exceeds 32 bits. */
    const size_t size = lk_min(lk_add(BASE_SIZE, lk_mul(input_size, SIZE_PER_BYTE)), INT32_MAX);
    return (lk_jinja_run){.input_size = input_size,
                          .max_size = size,
                          .max_steps = BASE_STEPS + (uint64_t)input_size * STEPS_PER_BYTE};
}

/* A cause can quote a template or a conversation, and may have been cut short. */
static void make_one_line(char *text)
{
    for (char *at = text; *at; at++)
        if ((uint8_t)*at < ' ')
            *at = ' ';
    for (lk_span rest = lk_span_of(text); lk_utf8_valid_size(rest) < rest.size;) {
        rest = lk_span_from(rest, lk_utf8_valid_size(rest));
        text[rest.data - text] = '?';
    }
}

void lk_jinja_explain(lk_status status, uint32_t line, const char *format, ...)
{
    char cause[LK_MESSAGE_SIZE / 2];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(cause, sizeof cause, format, arguments);
    va_end(arguments);
    make_one_line(cause);
    if (status == LK_ERR_FORMAT)
        lk_set_error("the model's chat template is not valid Jinja: line %u: %s", line, cause);
    else if (status == LK_ERR_UNSUPPORTED)
        lk_set_error("the model's chat template uses %s in line %u, which is not supported", cause,
                     line);
    else if (status == LK_ERR_LIMIT && !line)
        lk_set_error("reading the conversation exceeds the limit of %s", cause);
    else if (status == LK_ERR_LIMIT)
        lk_set_error("the model's chat template exceeds the limit of %s in line %u", cause, line);
    else
        lk_set_error("the model's chat template does not take this conversation: %s (line %u)",
                     cause, line);
}

lk_status lk_jinja_take(lk_jinja_run *run, size_t count, size_t size, void *place)
{
    const size_t total = lk_mul(count, size);
    if (lk_add(run->region.size, total) > run->max_size)
        return lk_jinja_fail(LK_ERR_LIMIT, run->line, "%zu MiB of memory", run->max_size >> 20);
    return lk_jinja_region_take(&run->region, total, place);
}
