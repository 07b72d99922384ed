/* What the files of the extension share. It checks and converts arguments; the Python side knows
 * the frameworks, and the library does the work. */
#ifndef LK_PYTHON_BINDING_H
#define LK_PYTHON_BINDING_H

#include "exit.h"

#include <logitkit/logitkit.h>
#include <logitkit/text_guard.h>

#include <nanobind/stl/optional.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/vector.h>

#include <exception>
#include <memory>
#include <unistd.h>

using Ids = std::vector<int32_t>;
using Strings = std::vector<std::string>;

/* They point into `strings`. */
inline std::vector<lk_text> texts_of(const Strings &strings)
{
    std::vector<lk_text> texts(strings.size());
    for (size_t i = 0; i < strings.size(); i++)
        texts[i] = {strings[i].data(), strings[i].size()};
    return texts;
}

/* A library handle and the function that ends it. */
template <auto end> struct Ender {
    template <class T> void operator()(T *handle) const
    {
        end(handle);
    }
};
template <class T, auto end> using Handle = std::unique_ptr<T, Ender<end>>;

/* Only used with the GIL held, which keeps it to one thread at a time. */
struct Guard {
    Handle<lk_guard, lk_guard_destroy> handle;
};

/* Raises the exception that suits a status, with the library's message. Needs the GIL. */
void check(lk_status status);

[[noreturn]] void refuse(PyObject *kind, const char *format, ...) LK_PRINTF(2, 3);

/* Hands the object that `create(arguments..., &object)` makes to `handle`. */
template <class H, class F, class... Arguments>
lk_status try_make(H &handle, F create, Arguments... arguments)
{
    typename H::pointer made;
    const lk_status status = create(arguments..., &made);
    handle.reset(made);
    return status;
}

template <class H, class F, class... Arguments>
void make(H &handle, F create, Arguments... arguments)
{
    check(try_make(handle, create, arguments...));
}

/* Runs `work` without the GIL. */
template <class F> lk_status unlocked(F work)
{
    const nb::gil_scoped_release release;
    return work();
}

/* As nb::cast(), but a failure names the argument. */
template <class T> T take(nb::handle value, const char *name, const char *expected)
{
    T taken{};
    if (!nb::try_cast(value, taken)) {
        const bool right_kind = std::is_integral_v<T> && nb::isinstance<nb::int_>(value);
        refuse(right_kind ? PyExc_ValueError : PyExc_TypeError, "%s is %.100s; expected %s", name,
               nb::repr(value).c_str(), expected);
    }
    return taken;
}

/* Sets `field` to options[name], unless that is missing or None. */
template <class T> bool option(const nb::dict &options, const char *name, T &field)
{
    const nb::object value = options.get(name, nb::none());
    const char *expected = std::is_floating_point_v<T>      ? "a number"
                           : std::is_unsigned_v<T>          ? "an integer, 0 or more"
                           : std::is_integral_v<T>          ? "an integer of 32 bits"
                           : std::is_same_v<T, Ids>         ? "a list of token ids"
                           : std::is_same_v<T, std::string> ? "a string"
                           : std::is_same_v<T, Strings>     ? "a list of strings"
                                                        : "a list with one entry for each sequence";
    if (!value.is_none())
        field = take<T>(value, name, expected);
    return !value.is_none();
}

/* An exception must not unwind the library, so one from a callback waits here. */
class Deferred
{
    std::exception_ptr error;

  public:
    /* Runs `work` unless an earlier one has failed. True if all is well. */
    template <class F> bool run(F work) noexcept
    {
        try {
            if (!error)
                work();
        } catch (const std::exception &) {
            error = std::current_exception();
        }
        return !error;
    }

    void rethrow() const
    {
        if (error)
            std::rethrow_exception(error);
    }
};

/* fork() copies neither threads nor a GPU, and a lock that another thread holds stays held. So only
 * a CPU device of one thread that was idle serves the child. The GIL guards these fields. */
class Device
{
    Handle<lk_device, lk_device_close> handle;
    bool has_one_thread;
    mutable pid_t process;
    mutable size_t calls = 0; /* that are running without the GIL */

    bool is_lost() const;

  public:
    Device(const std::string &name, nb::handle threads);
    ~Device();

    /* Raises in a process that it cannot serve. */
    lk_device *get() const;

    /* Runs `work(device)` without the GIL. A call that returns in a forked child never counts as
     * ended, since what it has left behind must not be used. */
    template <class F> lk_status run(F work) const
    {
        lk_device *device = get();
        const auto end = [caller = process](size_t *count) { *count -= caller == getpid(); };
        const std::unique_ptr<size_t, decltype(end)> counted(&++calls, end);
        return unlocked([&] { return work(device); });
    }

    /* Ends what was made on this device, unless that could wait for threads that are not here. */
    template <class H> void end(H &made) const
    {
        if (is_lost()) [[maybe_unused]]
            const auto *left = made.release();
        made.reset();
    }
};

void bind_beams(nb::module_ &m);
void bind_gate_up(nb::module_ &m);
void bind_generate(nb::module_ &m);
void bind_guard(nb::module_ &m);
void bind_model(nb::module_ &m);
void bind_sample(nb::module_ &m);

#endif
