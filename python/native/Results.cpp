#include "python/native/Results.h"

#include "python/native/Errors.h"
#include "support/DType.h"

#include <algorithm>
#include <array>

namespace normc::python {

Results::Results(nb::handle out, std::span<const Tensor> given,
                 std::span<const Tensor> inputs, bool isObserved,
                 std::pmr::memory_resource &memory)
    : inputs(inputs), isObserved(isObserved), objects(&memory), views(&memory),
      allocated(&memory) {
  if (!out.is_valid())
    return;
  for (const Tensor &tensor : given)
    tensor.requireWritable();

  inTuple = PyTuple_Check(out.ptr());
  if (inTuple)
    for (nb::handle entry : nb::borrow<nb::tuple>(out))
      objects.push_back(entry);
  else
    objects.push_back(out);
  auto next = given.begin();
  for (nb::handle object : objects)
    views.push_back(object.is_none() ? nullptr : &(next++)->getView());
}

static std::span<const int64_t> shapeOf(const normc_result &result) {
  return {result.shape, static_cast<size_t>(result.ndim)};
}

static nb::object makeShape(const normc_result &result) {
  nb::object shape = own(PyTuple_New(result.ndim));
  for (int axis = 0; axis < result.ndim; ++axis)
    PyTuple_SetItem(shape.ptr(), axis,
                    nb::int_(result.shape[axis]).release().ptr());
  return shape;
}

/// The object by which PyTorch or NumPy knows a result's dtype.
static nb::handle getDTypeObject(Library library, const normc_result &result) {
  static std::array<nb::handle, allDTypes.size()> ofTorch, ofNumPy;
  std::optional<DType> dtype = fromDLPack(result.dtype);
  if (!dtype)
    throw std::logic_error("a result has an unknown dtype");
  bool isTorch = library == Library::Torch;
  nb::handle &object =
      (isTorch ? ofTorch : ofNumPy)[static_cast<size_t>(*dtype)];
  if (!object.is_valid()) {
    nb::str name(nameOf(*dtype).data(), nameOf(*dtype).size());
    object = (isTorch ? getTorch().glue.attr("dtype_named")(name)
                      : getPackage().interop.attr("numpy_dtype_named")(name))
                 .release();
  }
  return object;
}

static nb::object makeStrides(const normc_result &result, int64_t unit = 1) {
  nb::list strides;
  for (int64_t stride : std::span(result.strides, result.ndim))
    strides.append(nb::int_(stride) * nb::int_(unit));
  return nb::tuple(strides);
}

static nb::object createTorch(const normc_result &result, nb::handle input) {
  if (result.strides)
    return input.attr("new_empty_strided")(
        makeShape(result), makeStrides(result),
        nb::arg("dtype") = getDTypeObject(Library::Torch, result));
  nb::object shape = makeShape(result);
  nb::object device = input.attr(getNames().device);
  std::array args{shape.ptr(), getDTypeObject(Library::Torch, result).ptr(),
                  device.ptr()};
  return own(PyObject_Vectorcall(getTorch().empty.ptr(), args.data(), 1,
                                 getTorch().dtypeAndDevice.ptr()));
}

/// Null unless one of PyTorch's direct allocators serves the result's device.
static nb::object createDirectly(const normc_result &result) {
  const Torch &torch = getTorch();
  bool isOnHost = result.device.device_type == kDLCPU;
  nb::handle empty = isOnHost ? torch.emptyOnHost : torch.emptyOnGpu;
  if (empty.is_none() || (!isOnHost && (torch.getCurrentGpu.is_none() ||
                                        nb::cast<int>(torch.getCurrentGpu()) !=
                                            result.device.device_id)))
    return {};
  nb::object shape = makeShape(result), strides = own(PyTuple_New(result.ndim));
  int64_t stride = 1;
  for (int axis = result.ndim; axis-- > 0;) {
    PyTuple_SetItem(strides.ptr(), axis,
                    nb::int_(result.strides ? result.strides[axis] : stride)
                        .release()
                        .ptr());
    if (__builtin_mul_overflow(stride, std::max<int64_t>(result.shape[axis], 1),
                               &stride))
      return {};
  }
  return empty(shape, strides, getDTypeObject(Library::Torch, result));
}

static nb::object createNumPy(const normc_result &result) {
  static nb::handle empty;
  if (!empty.is_valid())
    empty = nb::getattr(nb::module_::import_("numpy"), "empty").release();
  nb::handle dtype = getDTypeObject(Library::NumPy, result);
  nb::object array = empty(makeShape(result), dtype);
  if (!result.strides)
    return array;
  nb::object strides = makeStrides(result, bytesOf(result.dtype));
  return strides.equal(array.attr("strides"))
             ? array
             : array.type()(makeShape(result), dtype, array, 0, strides);
}

// The exchange table has an allocator too, but PyTorch treats its tensors as
// foreign memory, on which `record_stream` does nothing.
nb::object Results::create(const normc_result &result) const {
  if (!isObserved && !inputs.empty() &&
      std::ranges::all_of(inputs, [](const Tensor &input) {
        nb::handle type = input.getObject().type();
        return input.isTorch() && (type.is(getTorch().tensorType) ||
                                   type.is(getTorch().parameterType));
      }))
    if (nb::object direct = createDirectly(result); direct.is_valid())
      return direct;

  // `empty_like` takes half the time of `empty`.
  for (const Tensor &input : inputs)
    if (input.getLibrary() == Library::Torch && !result.strides &&
        fromDLPack(input.getView().dtype) == fromDLPack(result.dtype) &&
        std::ranges::equal(input.getShape(), shapeOf(result)) &&
        input.isContiguous())
      return getTorch().emptyLike(input.getObject());

  auto findInput = [&](Library library) {
    return std::ranges::find(inputs, library, &Tensor::getLibrary);
  };
  if (auto input = findInput(Library::Torch); input != inputs.end())
    return createTorch(result, input->getObject());
  if (findInput(Library::NumPy) != inputs.end())
    return createNumPy(result);
  raiseArgumentError("normc allocates results only for PyTorch and NumPy "
                     "inputs; pass them with out=");
}

const DLTensor &Results::allocate(normc_result result) {
  if (!dtypes.empty())
    result.dtype = dtypes[result.index];
  inTuple = result.in_tuple != 0;
  objects.resize(result.count);
  // The views of earlier results must not move.
  allocated.reserve(result.count);
  Tensor &tensor = allocated.emplace_back(Tensor::from(create(result), "out"));
  tensor.open();
  objects[result.index] = tensor.getObject();
  return tensor.getView();
}

void *Results::allocateScratch(DLDevice device, size_t bytes) {
  auto length = static_cast<int64_t>(bytes);
  Tensor &tensor = scratch.emplace(Tensor::from(
      create({0, 1, 0, device, {kDLUInt, 8, 1}, 1, &length}), "scratch"));
  tensor.open();
  return static_cast<char *>(tensor.getView().data) +
         tensor.getView().byte_offset;
}

nb::object Results::pack() const {
  if (!inTuple)
    return objects.empty() ? nb::none() : nb::borrow(objects.front());
  nb::object tuple = own(PyTuple_New(std::ssize(objects)));
  for (Py_ssize_t index = 0; nb::handle object : objects)
    PyTuple_SetItem(tuple.ptr(), index++, object.inc_ref().ptr());
  return tuple;
}

} // namespace normc::python
