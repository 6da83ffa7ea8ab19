// Runs Python's signal handlers while the library compiles, so that Ctrl-C
// raises KeyboardInterrupt at once.

#ifndef NORMC_PYTHON_NATIVE_SIGNALS_H
#define NORMC_PYTHON_NATIVE_SIGNALS_H

namespace normc::python {

/// If a handler raises, the library's call fails with that exception set.
void handleSignalsDuringCompiles();

} // namespace normc::python

#endif // NORMC_PYTHON_NATIVE_SIGNALS_H
