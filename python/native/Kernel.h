// `Kernel`, the Python object that the decorators return.
//
// It is a plain CPython type, because instances of a nanobind class have no
// vectorcall, and each call with keywords would build a dictionary.

#ifndef NORMC_PYTHON_NATIVE_KERNEL_H
#define NORMC_PYTHON_NATIVE_KERNEL_H

#include "python/native/Definition.h"

#include <memory>

namespace normc::python {

/// What a `Kernel` means now. It is defined at its first use, and again after
/// a name that it captured has changed.
std::shared_ptr<const Definition> getDefinition(nb::handle kernel);

void bindKernel(nb::module_ &module);

/// Casts a METH_FASTCALL | METH_KEYWORDS function for a PyMethodDef.
inline PyCFunction asMethod(PyObject *(*function)(PyObject *, PyObject *const *,
                                                  Py_ssize_t, PyObject *)) {
  return reinterpret_cast<PyCFunction>(reinterpret_cast<void (*)()>(function));
}

class Call;
using GridExtents = std::array<int64_t, 3>;
/// What `kernel[given]` means for the call. It points into `extents`.
std::span<const int64_t> findGrid(nb::handle given, const Call &call,
                                  GridExtents &extents);

} // namespace normc::python

#endif // NORMC_PYTHON_NATIVE_KERNEL_H
