// Shows what a call compiles to, and tunes it. All functions throw Failure.

#ifndef NORMC_RUNTIME_JIT_INSPECT_H
#define NORMC_RUNTIME_JIT_INSPECT_H

#include "runtime/Launch/Derivative.h"

namespace normc {

/// `form` is "tile", "llvm", "ptx", "cubin", "hsaco" or "obj".
std::string emit(const BoundCall &call, const std::string &form);

std::string explain(const BoundCall &call);
std::string describeSaved(const Derivative &derivative);

/// The call's tensors only describe. Returns a report for people. Throws
/// Failure.
std::string tune(Kernel &kernel, const normc_call &call, bool backward);

} // namespace normc

#endif // NORMC_RUNTIME_JIT_INSPECT_H
