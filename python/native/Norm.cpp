// What `normc.ops` needs to check its operands. Reading their shapes and dtypes
// in Python would add a tenth to the host time of a call.

#include "python/native/Autograd.h"
#include "python/native/Call.h"
#include "python/native/Errors.h"
#include "python/native/Kernel.h"
#include "python/native/Module.h"
#include "support/DType.h"

#include <algorithm>
#include <array>

namespace normc::python {

/// Null unless `value` is a floating-point tensor with at least one axis.
static const DLTensor *asFloatRows(const normc_value &value) {
  if (!holdsTensor(value))
    return nullptr;
  const DLTensor *tensor = value.as.tensor;
  return isFloating(*tensor) && tensor->ndim > 0 ? tensor : nullptr;
}

/// Whether the values are rows, no weight or a vector as long as a row, a float
/// and then only bools and defaults.
static bool isPlainNorm(std::span<const normc_value> values) {
  const DLTensor *x = values.size() >= 3 ? asFloatRows(values[0]) : nullptr;
  if (!x)
    return false;
  if (values[1].kind != NORMC_VALUE_NONE) {
    const DLTensor *weight = asFloatRows(values[1]);
    if (!weight || weight->ndim != 1 ||
        weight->shape[0] != x->shape[x->ndim - 1])
      return false;
  }
  return values[2].kind == NORMC_VALUE_FLOAT &&
         std::ranges::all_of(values.subspan(3), [](const normc_value &value) {
           return value.kind == NORMC_VALUE_BOOL ||
                  value.kind == NORMC_VALUE_DEFAULT;
         });
}

static PyObject *launchPlainNorm(PyObject *, PyObject *const *args,
                                 Py_ssize_t count, PyObject *keywords) {
  return catchExceptions([&] {
    if (count < 1)
      raiseArgumentError("the first argument must be a kernel");
    Call call(getDefinition(args[0]),
              {args + 1, static_cast<size_t>(count - 1), keywords},
              Call::Interception::Allowed);
    return !call.isIntercepted() && isPlainNorm(call.getValues())
               ? call.launchRows()
               : nb::none();
  });
}

static nb::object describeTensor(nb::handle object, const char *name) {
  Tensor tensor = Tensor::from(object, name);
  auto ask = [&] { return getTorch().glue.attr("inspect")(object); };
  if (tensor.isVirtual() ||
      (tensor.isTorch() && getTorch().isTransforming().is(Py_True)))
    return ask();
  try {
    tensor.open();
  } catch (const nb::python_error &) {
    if (lackMemory({&tensor, 1}))
      return ask();
    throw;
  }
  nb::list shape;
  for (int64_t extent : tensor.getShape())
    shape.append(extent);
  const DLTensor &view = tensor.getView();
  std::optional<DType> dtype = fromDLPack(view.dtype);
  std::string_view dtypeName = dtype ? nameOf(*dtype) : "";
  return nb::make_tuple(
      nb::tuple(shape), nb::str(dtypeName.data(), dtypeName.size()),
      reinterpret_cast<uintptr_t>(view.data) + view.byte_offset);
}

static PyObject *inspect(PyObject *, PyObject *const *args, Py_ssize_t count,
                         PyObject *keywords) {
  return catchExceptions([&] {
    if (count != 2 || keywords || !PyUnicode_Check(args[1]))
      raiseArgumentError("inspect() takes a tensor and a name");
    return describeTensor(args[0], nb::cast<const char *>(nb::handle(args[1])));
  });
}

// Dynamo can be given a substitute for a builtin function, but not for one of
// nanobind's.
void bindNorm(nb::module_ &module) {
  constexpr int flags = METH_FASTCALL | METH_KEYWORDS;
  static auto functions = std::to_array<PyMethodDef>(
      {{"launch_plain_norm", asMethod(launchPlainNorm), flags},
       {"inspect", asMethod(inspect), flags},
       {}});
  if (PyModule_AddFunctions(module.ptr(), functions.data()) != 0)
    throw nb::python_error();
}

} // namespace normc::python
