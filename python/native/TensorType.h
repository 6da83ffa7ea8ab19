// Which Python types are tensors, and how their memory is reached.

#ifndef NORMC_PYTHON_NATIVE_TENSORTYPE_H
#define NORMC_PYTHON_NATIVE_TENSORTYPE_H

#include "normc/normc.h"
#include "python/native/Imports.h"

namespace normc::python {

enum class Library : uint8_t {
  Torch,
  NumPy,
  Other,
  /// A `_interop.StandIn`: a PyTorch tensor's shape and dtype alone.
  StandIn
};

/// What all tensors of one Python type have in common.
struct TensorType {
  Library library;
  /// Null if the type has only `__dlpack__`.
  const DLPackExchangeAPI *table;
  /// It has no memory of its own, and `normc._torch` knows how to call on it.
  bool isVirtual = false;

  /// Null if `object` is no tensor. `name` stands for it in errors.
  static const TensorType *of(nb::handle object, const char *name);
};

} // namespace normc::python

#endif // NORMC_PYTHON_NATIVE_TENSORTYPE_H
