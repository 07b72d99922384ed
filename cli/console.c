#include "console.h"

#include <signal.h>
#include <stdatomic.h>
#include <time.h>

static atomic_int interrupt_seen, termination_seen; /* any thread may take the signal */

static void on_interrupt(int number)
{
    if (number != SIGINT)
        termination_seen = 1;
    interrupt_seen = 1;
}

void catch_interrupt(void)
{
    struct sigaction action = {.sa_handler = on_interrupt, .sa_flags = SA_RESTART}, hangup;
    (void)sigemptyset(&action.sa_mask);
    (void)sigaction(SIGTERM, &action, NULL); /* timeout(1) sends it twice */
    if (sigaction(SIGHUP, NULL, &hangup) == 0 && hangup.sa_handler != SIG_IGN) /* as by nohup */
        (void)sigaction(SIGHUP, &action, NULL);
    action.sa_flags |= (int)SA_RESETHAND;
    (void)sigaction(SIGINT, &action, NULL);
}

void forget_interrupt(void)
{
    interrupt_seen = 0;
    interrupt_seen |= termination_seen;
    catch_interrupt();
}

int interrupted(void)
{
    return interrupt_seen;
}

int terminated(void)
{
    return termination_seen;
}

double now(void)
{
    struct timespec time;
    (void)clock_gettime(CLOCK_MONOTONIC, &time);
    return (double)time.tv_sec + (double)time.tv_nsec * 1e-9;
}
