// A kernel of the library, with what a call needs to bind its arguments and to
// notice that a name which it captured has changed.

#ifndef NORMC_PYTHON_NATIVE_DEFINITION_H
#define NORMC_PYTHON_NATIVE_DEFINITION_H

#include "normc/normc.h"
#include "python/native/Imports.h"

#include <optional>
#include <span>
#include <vector>

namespace normc::python {

/// The kernel lives as long as its handle.
nb::capsule wrapKernel(normc_kernel *kernel);
normc_kernel *unwrapKernel(nb::handle handle);

/// Immutable, so a launch can keep using one that another thread has replaced.
class Definition {
public:
  struct Parameter {
    const char *name;
    nb::object keyword;
    /// Null if the library is to supply the default.
    nb::object defaultValue;
  };

  /// `resolved` is a `normc._core._resolvers.Resolved`.
  Definition(nb::handle name, nb::handle resolved);

  /// Whether every captured name still has the value that was compiled in.
  bool isCurrent() const;

  PyObject *getName() const { return name.ptr(); }
  normc_kernel *getKernel() const { return kernel; }
  /// Keeps the kernel alive.
  nb::object getHandle() const { return handle; }
  nb::object getFingerprint() const { return fingerprint; }
  bool hasResults() const { return form != NORMC_FORM_POINTERS; }
  bool isOfTensors() const { return form == NORMC_FORM_TENSORS; }
  std::span<const Parameter> getParameters() const { return parameters; }
  /// `keyword` is interned.
  std::optional<size_t> findParameter(nb::handle keyword) const;

  /// For the garbage collector: a function's globals lead back to its kernel.
  int traverse(visitproc visit, void *arg) const;

private:
  struct Watch {
    /// As in `normc._core._resolvers.Place`.
    enum class Place : uint8_t { Global, Cell, Attribute };
    Place place;
    nb::object owner, name;
    /// Null if the name was unbound.
    nb::object value;

    bool holds() const;
  };

  nb::object name;
  /// Owns `kernel`.
  nb::object handle;
  nb::object fingerprint;
  normc_kernel *kernel;
  normc_form form;
  std::vector<Parameter> parameters;
  std::vector<Watch> watches;
};

} // namespace normc::python

#endif // NORMC_PYTHON_NATIVE_DEFINITION_H
