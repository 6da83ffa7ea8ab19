// Turns the library's errors and warnings into Python's.

#ifndef NORMC_PYTHON_NATIVE_ERRORS_H
#define NORMC_PYTHON_NATIVE_ERRORS_H

#include "normc/tooling.h"
#include "python/native/Imports.h"

#include <exception>
#include <memory>

namespace normc::python {

/// Frees `error` and throws its Python exception. Does nothing for null.
void check(normc_error *error);

/// Calls a function whose last parameter receives a buffer; returns the text.
nb::str fetchText(auto function, auto... args) {
  normc_buffer *buffer = nullptr;
  check(function(args..., &buffer));
  std::shared_ptr<normc_buffer> owner(buffer, normc_buffer_free);
  return nb::str(normc_buffer_data(buffer));
}

/// Throws `normc.ArgumentError`. The format is that of PyUnicode_FromFormat.
template <typename... Args>
[[noreturn]] void raiseArgumentError(const char *format, Args... args) {
  nb::object type = getPackage().errors.attr("ArgumentError");
  PyErr_Format(type.ptr(), format, args...);
  throw nb::python_error();
}

/// Makes the library queue its warnings. It reports them without the GIL, and
/// perhaps while Python shuts down, so they wait for `issueWarnings`.
void collectWarnings();

/// Issues the warnings of this thread. Throws if a filter makes one an error.
void issueWarnings();

/// Runs the body of a function that CPython calls without nanobind between.
template <typename Body>
PyObject *catchExceptions(Body body) {
  try {
    return body().release().ptr();
  } catch (nb::python_error &error) {
    error.restore();
  } catch (const std::bad_alloc &) {
    PyErr_NoMemory();
  } catch (const std::exception &error) {
    PyErr_SetString(PyExc_RuntimeError, error.what());
  }
  return nullptr;
}

} // namespace normc::python

#endif // NORMC_PYTHON_NATIVE_ERRORS_H
