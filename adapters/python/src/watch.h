/* Long work without the GIL that Ctrl-C can still end. */
#ifndef LK_PYTHON_WATCH_H
#define LK_PYTHON_WATCH_H

#include "binding.h"

#include <chrono>

/* Runs work without the GIL, and lets Python's signal handlers run meanwhile: only now and then, as
 * taking the GIL can cost milliseconds. */
class Watch
{
    using Clock = std::chrono::steady_clock;
    Clock::time_point due = Clock::now() + INTERVAL;
    const Device &device;

  protected:
    static constexpr std::chrono::milliseconds INTERVAL{50};
    PyThreadState *thread = PyThreadState_Get();
    Deferred deferred;

    /* Runs `work`, which calls Python and so may return in a forked child. True if all is well. */
    template <class F> bool call_back(F work)
    {
        return deferred.run([&] {
            work();
            (void)device.get();
        });
    }

  public:
    nb::handle cancelled = nb::none(); /* or a function to ask as well */

    explicit Watch(const Device &device) : device(device)
    {
    }

    static int interrupted(void *user)
    {
        Watch &w = *static_cast<Watch *>(user);
        if (Clock::now() < w.due)
            return 0;
        const Relock gil(w.thread);
        bool asked = false;
        const bool fine = w.call_back([&] {
            if (PyErr_CheckSignals())
                throw nb::python_error();
            asked = !w.cancelled.is_none() &&
                    nb::cast<bool>(call_method(w.cancelled, INTERNED("__call__")));
        });
        if (fine && !asked)
            w.due = Clock::now() + INTERVAL;
        return !fine || asked;
    }

    static int on_progress(void *user, const char *, uint64_t, uint64_t)
    {
        return interrupted(user);
    }

    template <class F> lk_status run(F work)
    {
        const lk_status status = device.run(work);
        deferred.rethrow();
        return status;
    }
};

#endif
