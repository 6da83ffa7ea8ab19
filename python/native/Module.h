// The parts that the extension is set up from, each in a file of its own.

#ifndef NORMC_PYTHON_NATIVE_MODULE_H
#define NORMC_PYTHON_NATIVE_MODULE_H

#include "python/native/Imports.h"

namespace normc::python {

/// Adds `launch_plain_norm` and `inspect`.
void bindNorm(nb::module_ &module);
/// Adds `describe`, `launch`, `prepare_backward` and what goes with them.
void bindOperators(nb::module_ &module);
/// Adds `define`, `parse`, `builtin` and their aids.
void bindSources(nb::module_ &module);
/// If a handler raises, the library's call fails with that exception set.
void handleSignalsDuringCompiles();

} // namespace normc::python

#endif // NORMC_PYTHON_NATIVE_MODULE_H
