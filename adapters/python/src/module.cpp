#include "binding.h"

#include <cstdarg>
#include <cstdio>
#include <cstring>

void refuse(PyObject *kind, const char *format, ...)
{
    char line[1024];
    va_list arguments;
    va_start(arguments, format);
    (void)vsnprintf(line, sizeof line, format, arguments);
    va_end(arguments);
    const nb::object text = nb::bytes(line, strlen(line)).attr("decode")("utf-8", "replace");
    PyErr_SetObject(kind, text.ptr());
    throw nb::python_error();
}

static PyObject *exception_for(lk_status status)
{
    switch (status) {
    case LK_ERR_ARGUMENT:
    case LK_ERR_EMPTY:
    case LK_ERR_LIMIT:
    case LK_ERR_FORMAT:
        return PyExc_ValueError;
    case LK_ERR_MEMORY:
        return PyExc_MemoryError;
    case LK_ERR_UNSUPPORTED:
        return PyExc_NotImplementedError;
    case LK_ERR_NOT_FOUND:
        return PyExc_FileNotFoundError;
    case LK_ERR_IO:
    case LK_ERR_NETWORK:
        return PyExc_OSError;
    default:
        return PyExc_RuntimeError;
    }
}

void check(lk_status status)
{
    if (status != LK_OK)
        refuse(exception_for(status), "%s", lk_last_error());
}

Device::Device(const std::string &name, nb::handle threads) : process(getpid())
{
    lk_device_params params = LK_DEVICE_PARAMS_INIT;
    params.name = name.c_str();
    params.threads = take<size_t>(threads, "threads", "an integer, 0 or more");
    has_one_thread = name == "cpu" && params.threads == 1;
    make(handle, lk_device_open, &params);
}

Device::~Device()
{
    end(handle);
}

bool Device::is_lost() const
{
    if (has_one_thread && !calls)
        process = getpid();
    return process != getpid();
}

lk_device *Device::get() const
{
    if (is_lost())
        refuse(PyExc_RuntimeError,
               "this was %s a fork(); make it in the child process, or start that with \"spawn\"",
               has_one_thread ? "in use during" : "made before");
    return handle.get();
}

NB_MODULE(_core, m)
{
    nb::set_leak_warnings(false);
    prepare_for_exit();
    m.attr("version") = lk_version();
    nb::class_<Device>(m, "Device")
        .def(nb::init<const std::string &, nb::handle>(), nb::arg(), nb::arg().none());
    bind_sample(m);
    bind_beams(m);
    bind_gate_up(m);
    bind_guard(m);
    bind_generate(m);
    bind_model(m);
}
