#include "base/status.h"

#include <stdarg.h>
#include <stdio.h>

static _Thread_local char message[LK_MESSAGE_SIZE];

const char *lk_version(void)
{
    return LK_VERSION;
}

const char *lk_last_error(void)
{
    return message;
}

void lk_set_error(const char *format, ...)
{
    char text[LK_MESSAGE_SIZE] = ""; /* apart from `message`, which may be an argument */
    va_list arguments;
    va_start(arguments, format);
    (void)vsnprintf(text, sizeof text, format, arguments);
    va_end(arguments);
    for (char *c = text; *c; c++)
        if ((unsigned char)*c < ' ' || *c == 0x7f)
            *c = ' ';
    memcpy(message, text, sizeof text);
}
