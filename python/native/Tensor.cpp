#include "python/native/Tensor.h"

#include "python/native/Errors.h"
#include "python/native/Scalars.h"

#include <algorithm>
#include <optional>
#include <utility>

namespace normc::python {

static nb::object callDLPack(nb::handle object, void *stream) {
  nb::object method = nb::getattr(object, getNames().dlpack);
  // None means the default stream, and is the only value allowed on the host.
  nb::object consumer = stream ? own(PyLong_FromVoidPtr(stream)) : nb::none();
  try {
    return method(nb::arg("stream") = consumer,
                  nb::arg("max_version") = nb::make_tuple(
                      DLPACK_MAJOR_VERSION, DLPACK_MINOR_VERSION));
  } catch (const nb::python_error &error) {
    // Libraries older than DLPack 1.0 do not know `max_version`.
    if (!error.matches(PyExc_TypeError))
      throw;
  }
  return method(nb::arg("stream") = consumer);
}

Tensor Tensor::from(nb::handle object, const char *name) {
  const TensorType *type = TensorType::of(object, name);
  if (!type)
    raiseArgumentError("'%s' must be a tensor, not %U", name,
                       getTypeName(object).ptr());
  return {object, *type, name};
}

void Tensor::open(void *stream) {
  if (type.library == Library::StandIn)
    return openStandIn();
  if (type.isVirtual)
    getTorch().glue.attr("refuse_type")(object.type(), name);
  try {
    if (type.table)
      openByTable();
    else if (type.library == Library::Torch)
      openTorch();
    else if (type.library == Library::NumPy)
      openNumPy();
    else
      openCapsule(callDLPack(object, stream));
  } catch (const nb::python_error &error) {
    if (!error.matches(PyExc_Exception) ||
        error.matches(getPackage().errors.attr("Error")))
      throw;
    raiseExportError(error);
  }
  validate();
}

void Tensor::openByTable() {
  // A borrowed view is cheaper but has no read-only flag. PyTorch needs none.
  if (type.library == Library::Torch &&
      type.table->dltensor_from_py_object_no_sync) {
    if (type.table->dltensor_from_py_object_no_sync(object.ptr(), &view) != 0)
      throw nb::python_error();
    return;
  }
  DLManagedTensorVersioned *tensor = nullptr;
  if (type.table->managed_tensor_from_py_object_no_sync(object.ptr(),
                                                        &tensor) != 0)
    throw nb::python_error();
  managed.reset(tensor);
  adopt(*tensor);
}

/// For a PyTorch that has no exchange table, and no read-only tensors either.
void Tensor::openTorch() {
  std::optional<DType> dtype = convertDType(object.attr(getNames().dtype));
  bool asBytes = dtype && isFloat8(*dtype);
  openCapsule(getTorch().glue.attr("export")(object, asBytes));
  access = Access::Writable;
  if (asBytes)
    view.dtype = toDLPack(*dtype);
}

/// By the buffer protocol. NumPy's DLPack has no dtype of another package and,
/// before NumPy 2.1, no read-only array.
void Tensor::openNumPy() {
  nb::object dtype = object.attr(getNames().dtype);
  view.dtype = toDLPack(readDType(dtype.attr(getNames().type)));
  if (!dtype.attr(getNames().isNative).is(Py_True))
    raiseArgumentError("'%s' does not have this machine's byte order", name);

  Py_buffer buffer;
  if (PyObject_GetBuffer(object.ptr(), &buffer, PyBUF_STRIDES) != 0)
    throw nb::python_error();
  // The memory lives as long as the array.
  std::unique_ptr<Py_buffer, decltype(&PyBuffer_Release)> owner(
      &buffer, PyBuffer_Release);
  access = buffer.readonly ? Access::ReadOnly : Access::Writable;
  view.data = buffer.buf;
  view.ndim = buffer.ndim;
  view.shape = keepExtents(2 * static_cast<size_t>(view.ndim));
  view.strides = view.shape + view.ndim;
  for (int axis = 0; axis < view.ndim; ++axis) {
    if (buffer.shape[axis] > 1 && buffer.strides[axis] % buffer.itemsize != 0)
      raiseArgumentError("the strides of '%s' are not multiples of its element "
                         "size; copy it first",
                         name);
    view.shape[axis] = buffer.shape[axis];
    view.strides[axis] = buffer.strides[axis] / buffer.itemsize;
  }
}

void Tensor::openStandIn() {
  view.dtype = toDLPack(readDType(object.attr(getNames().dtype)));
  nb::tuple shape(object.attr("shape"));
  view.ndim = static_cast<int32_t>(shape.size());
  view.shape = keepExtents(2 * shape.size());
  nb::object strides = object.attr("strides");
  view.strides = strides.is_none() ? nullptr : view.shape + view.ndim;
  for (int axis = 0; axis < view.ndim; ++axis) {
    view.shape[axis] = nb::cast<int64_t>(shape[axis]);
    if (view.strides)
      view.strides[axis] = nb::cast<int64_t>(strides[axis]);
  }
}

DType Tensor::readDType(nb::handle dtype) const {
  std::optional<DType> known = convertDType(dtype);
  if (!known)
    raiseDTypeError();
  return *known;
}

/// Room for `view` to point to, which stays in place if this object moves.
int64_t *Tensor::keepExtents(size_t count) {
  nb::bytearray extents(nullptr, count * sizeof(int64_t));
  capsule = extents;
  return static_cast<int64_t *>(extents.data());
}

void Tensor::openCapsule(nb::object exported) {
  // Left unconsumed, the capsule frees the tensor when it goes.
  capsule = std::move(exported);
  if (PyCapsule_IsValid(capsule.ptr(), "dltensor_versioned")) {
    adopt(*static_cast<DLManagedTensorVersioned *>(
        PyCapsule_GetPointer(capsule.ptr(), "dltensor_versioned")));
  } else if (PyCapsule_IsValid(capsule.ptr(), "dltensor")) {
    view = static_cast<DLManagedTensor *>(
               PyCapsule_GetPointer(capsule.ptr(), "dltensor"))
               ->dl_tensor;
    access = Access::Unknown;
  } else {
    raiseArgumentError("__dlpack__ of '%s' returned no DLPack capsule", name);
  }
}

void Tensor::adopt(const DLManagedTensorVersioned &tensor) {
  if (tensor.version.major != DLPACK_MAJOR_VERSION)
    raiseArgumentError("'%s' uses DLPack %u, but normc reads DLPack %d", name,
                       tensor.version.major, DLPACK_MAJOR_VERSION);
  view = tensor.dl_tensor;
  // A store to a copy would be lost.
  if (tensor.flags &
      (DLPACK_FLAG_BITMASK_READ_ONLY | DLPACK_FLAG_BITMASK_IS_COPIED))
    access = Access::ReadOnly;
}

void Tensor::requireWritable() const {
  if (access == Access::ReadOnly)
    raiseArgumentError("'%s' is read-only", name);
  if (access == Access::Unknown)
    raiseArgumentError("'%s' counts as read-only: %U exports DLPack with no "
                       "version, which cannot say whether it is writable",
                       name, getTypeName(object).ptr());
}

void Tensor::moveBy(int64_t offset) {
  view.byte_offset += static_cast<uint64_t>(offset);
}

/// PyTorch adds a view's offset to the null pointer of a storage that was
/// freed.
bool Tensor::hasMemory() const {
  constexpr uint64_t beyondAnyOffset = uint64_t{1} << 40;
  auto address = reinterpret_cast<uint64_t>(view.data);
  if (!isTorch() || address >= beyondAnyOffset)
    return address != 0;
  auto offset = nb::cast<uint64_t>(object.attr(getNames().storageOffset)());
  return address != 0 && address != offset * bytesOf(view.dtype);
}

void Tensor::validate() const {
  if (!fromDLPack(view.dtype))
    raiseDTypeError();
  if (!hasMemory() && std::ranges::count(getShape(), 0) == 0)
    raiseArgumentError("'%s' has no memory: its storage was freed, or never "
                       "allocated",
                       name);
}

void Tensor::raiseExportError(const nb::python_error &error) const {
  nb::object reason =
      type.library == Library::Torch
          ? getTorch().glue.attr("explain_refusal")(object, error.value())
          : nb::borrow(error.value());
  raiseArgumentError("cannot use the memory of '%s': %S", name, reason.ptr());
}

void Tensor::raiseDTypeError() const {
  nb::object dtype = nb::getattr(object, getNames().dtype, nb::str("unknown"));
  raiseArgumentError("'%s' has dtype %S, which normc does not support", name,
                     dtype.ptr());
}

void *Tensor::getCurrentStream() const {
  // PyTorch's table gives the default stream unless it was built to know the
  // GPU, and no card has confirmed that of its ROCm build.
  if (!type.table ||
      (type.library == Library::Torch && view.device.device_type == kDLROCM))
    return PyLong_AsVoidPtr(
        getTorch().glue.attr("current_stream")(object).ptr());
  void *stream = nullptr;
  if (type.table->current_work_stream(view.device.device_type,
                                      view.device.device_id, &stream) != 0)
    throw nb::python_error();
  return stream;
}

static bool isLazilyNegated(nb::handle tensor) {
  return tensor.attr(getNames().isNeg)().is(Py_True);
}

void *Tensor::openArguments(std::span<Tensor> tensors, bool arePointers) {
  std::optional<void *> stream;
  for (Tensor &tensor : tensors) {
    if (!tensor.tellsStream())
      continue;
    tensor.open();
    // PyTorch's public functions set the bit only on parts of complex numbers.
    if (tensor.getLibrary() == Library::Torch &&
        !(arePointers && tensor.isContiguous()) &&
        isLazilyNegated(tensor.object))
      raiseArgumentError("'%s' has its negative bit set, so its memory holds "
                         "other values; call resolve_neg() on it",
                         tensor.name);
    if (DLDeviceType device = tensor.view.device.device_type;
        !stream && (device == kDLCUDA || device == kDLROCM))
      stream = tensor.getCurrentStream();
  }
  for (Tensor &tensor : tensors)
    if (!tensor.tellsStream())
      tensor.open(stream.value_or(nullptr));
  return stream.value_or(nullptr);
}

bool Tensor::isContiguous() const {
  if (!view.strides)
    return true;
  int64_t expected = 1;
  for (int axis = view.ndim - 1; axis >= 0; --axis) {
    if (view.shape[axis] != 1 && view.strides[axis] != expected)
      return false;
    expected *= view.shape[axis];
  }
  return true;
}

} // namespace normc::python
