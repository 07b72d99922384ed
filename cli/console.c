#include "console.h"

#include <errno.h>
#include <signal.h>
#include <stdarg.h>
#include <stdatomic.h>
#include <stdio.h>
#include <string.h>
#include <time.h>

static atomic_int interrupt_seen; /* any thread may take the signal */

void complain(const char *format, ...)
{
    char line[2048] = "";
    va_list arguments;
    va_start(arguments, format);
    (void)vsnprintf(line, sizeof line, format, arguments);
    va_end(arguments);
    for (char *c = line; *c; c++)
        if ((unsigned char)*c < ' ' || *c == 0x7f)
            *c = ' ';
    fprintf(stderr, "logitkit: %s\n", line);
}

static void on_interrupt(int number)
{
    (void)number;
    interrupt_seen = 1;
}

void catch_interrupt(void)
{
    /* SA_RESTART lets a line that is being written come out whole. */
    struct sigaction action = {.sa_handler = on_interrupt,
                               .sa_flags = (int)(SA_RESTART | SA_RESETHAND)};
    (void)sigemptyset(&action.sa_mask);
    (void)sigaction(SIGINT, &action, NULL);
}

int interrupted(void)
{
    return interrupt_seen;
}

double now(void)
{
    struct timespec time;
    (void)clock_gettime(CLOCK_MONOTONIC, &time);
    return (double)time.tv_sec + (double)time.tv_nsec * 1e-9;
}

outcome flush_output(void)
{
    static int broken;
    if (!broken && (fflush(stdout) != 0 || ferror(stdout))) {
        broken = 1;
        if (errno != EPIPE)
            complain("cannot write the output: %s", strerror(errno));
    }
    return broken ? FAILURE : SUCCESS;
}
