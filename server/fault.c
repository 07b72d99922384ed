#include "fault.h"

#include <stdarg.h>
#include <stdio.h>

void fault_set(fault *f, int status, const char *code, const char *format, ...)
{
    if (f->status)
        return;
    f->status = status;
    f->code = code;
    va_list arguments;
    va_start(arguments, format);
    (void)vsnprintf(f->message, sizeof f->message, format, arguments);
    va_end(arguments);
}

int http_status_of(lk_status status)
{
    switch (status) {
    case LK_ERR_ARGUMENT:
    case LK_ERR_EMPTY:
    case LK_ERR_LIMIT:
    case LK_ERR_UNSUPPORTED:
    case LK_ERR_FORMAT:
        return 400;
    case LK_ERR_MEMORY:
        return 503;
    default:
        return 500;
    }
}

static void put_field(buffer *b, const char *name, const char *value)
{
    put_format(b, ",\"%s\":", name);
    if (value && *value)
        put_string(b, text_of(value));
    else
        put(b, "null");
}

void put_fault(buffer *b, const fault *f)
{
    put(b, "{\"error\":{\"message\":");
    put_string(b, text_of(f->message));
    put_field(b, "type",
              f->status >= 500   ? "server_error"
              : f->status == 429 ? "rate_limit_error"
                                 : "invalid_request_error");
    put_field(b, "param", f->param);
    put_field(b, "code", f->code);
    put(b, "}}");
}
