#include "python/native/Errors.h"

#include <string>
#include <utility>
#include <vector>

namespace normc::python {

static thread_local std::vector<std::string> pendingWarnings;

static nb::object getExceptionType(normc_error_kind kind) {
  const nb::object &errors = getPackage().errors;
  switch (kind) {
  case NORMC_ERROR_SOURCE:
    return errors.attr("CompileError");
  case NORMC_ERROR_ARGUMENT:
    return errors.attr("ArgumentError");
  case NORMC_ERROR_FILE:
    return nb::borrow(PyExc_OSError);
  case NORMC_ERROR_DEVICE:
    return errors.attr("DeviceError");
  case NORMC_ERROR_FAULT:
    return errors.attr("SimulatorError");
  case NORMC_ERROR_INTERNAL:
    break;
  }
  return errors.attr("Error");
}

void check(normc_error *error) {
  if (!error)
    return;
  std::unique_ptr<normc_error, decltype(&normc_error_free)> owner(
      error, normc_error_free);
  // A signal handler has raised it, and so ended the call.
  if (PyErr_Occurred())
    throw nb::python_error();
  // "%s" replaces invalid UTF-8, which a quoted line or a path may hold.
  PyErr_Format(getExceptionType(normc_error_get_kind(error)).ptr(), "%s",
               normc_error_message(error));
  throw nb::python_error();
}

void collectWarnings() {
  normc_set_warning_handler(
      [](void *, const char *text) { pendingWarnings.emplace_back(text); },
      nullptr);
}

void issueWarnings() {
  if (pendingWarnings.empty())
    return;
  for (const std::string &text : std::exchange(pendingWarnings, {}))
    if (PyErr_WarnFormat(PyExc_RuntimeWarning, 1, "%s", text.c_str()) < 0)
      throw nb::python_error();
}

} // namespace normc::python
