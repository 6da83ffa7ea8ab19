// The Python objects that the extension uses, each looked up once.
//
// They are never released: a static destructor would run after the interpreter
// has gone. The GIL guards their first use, because the lock of a local static
// could deadlock with an import.

#ifndef NORMC_PYTHON_NATIVE_IMPORTS_H
#define NORMC_PYTHON_NATIVE_IMPORTS_H

#include <nanobind/nanobind.h>

namespace normc::python {

namespace nb = nanobind;

/// Takes the result of a CPython function, and throws if that has failed.
inline nb::object own(PyObject *result) {
  if (!result)
    throw nb::python_error();
  return nb::steal(result);
}

/// The name of an object's type, for a message.
nb::object getTypeName(nb::handle object);

/// Interned strings, which compare by address.
struct Names {
  Names();
  nb::object out, schedule, backwardSchedule, numWarps, fpFusion, launchPdl;
  nb::object cellContents, device, dlpack, dtype, isNative, isNeg, requiresGrad,
      storageOffset, text, type;
};
const Names &getNames();

/// The Python half of the package.
struct Package {
  Package();
  /// `_errors` and `_interop` of `normc._core`.
  nb::object errors, interop;
  nb::object scheduleType, standInType;
  /// Stands for the value of a name that has none.
  nb::object unbound;
  /// `types.MethodType`, which binds a function's first argument.
  nb::object methodType;
};
const Package &getPackage();

/// Returns what `normc._torch` has registered as `name`, and imports PyTorch.
nb::object loadFromTorchAdapter(const char *name);

/// Imports PyTorch, so call it only once a PyTorch tensor has been seen.
struct Torch {
  Torch();
  /// `normc._torch._tensors`.
  nb::object glue;
  /// `normc._torch._autograd.record`.
  nb::object record;
  nb::object empty, emptyLike, isGradEnabled, isTracing;
  /// Takes a sequence of tensors.
  nb::object incrementVersions;
  /// From `find_direct_allocators`, and what tells the current GPU. Any may be
  /// None.
  nb::object emptyOnHost, emptyOnGpu, getCurrentGpu;
  nb::object countDispatchModes;
  /// `Tensor` and `Parameter`, whose results are plain tensors.
  nb::object tensorType, parameterType;
  /// Tells whether `vmap` or another of `torch.func` is under way.
  nb::object isTransforming;
  /// The keywords of a call of `empty`.
  nb::object dtypeAndDevice;
  /// `torch.autograd.forward_ad`, and its attribute that tells if it is on.
  nb::object forwardMode, currentLevel;
};
const Torch &getTorch();

/// Whether a `TorchDispatchMode` is active in this thread.
bool hasDispatchModes();

} // namespace normc::python

#endif // NORMC_PYTHON_NATIVE_IMPORTS_H
