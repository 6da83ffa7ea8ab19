// Tensors' dimensions and memory formats, and how they broadcast.

#include "compiler/Frontend/Promotion.h"
#include "compiler/Frontend/Torch/Tensors.h"

#include "llvm/ADT/StringExtras.h"

#include <numeric>

using namespace mlir;
using llvm::Expected;

namespace normc::frontend {

std::string describeDims(ArrayRef<Dim> dims) {
  return "[" +
         llvm::join(llvm::map_range(dims,
                                    [](const Dim &dim) {
                                      return dim.extent.isOpen()
                                                 ? "?"
                                                 : llvm::itostr(
                                                       dim.extent.getExample());
                                    }),
                    ", ") +
         "]";
}

llvm::Error Tensors::failCall(const Twine &message) const {
  return makeError(ErrorKind::Argument,
                   describeAt(e.getLoc(), "error", message));
}

llvm::Error Tensors::checkLimits() const {
  // The compiler walks a function's values by recursion, and a launch computes
  // every formula.
  constexpr size_t maxTensors = 2000, maxFormulas = 20'000;
  if (storages.size() > maxTensors)
    return e.fail("a tensor function has at most " + Twine(maxTensors) +
                  " operations on tensors; split it in two");
  if (sizes.getFormulas().size() > maxFormulas)
    return e.fail("a tensor function has at most " + Twine(maxFormulas) +
                  " operations on sizes");
  if (sizes.hasFailed())
    return failCall("this size is divided by zero, or does not fit in 64 bits");
  return llvm::Error::success();
}

DimOrder listDims(size_t rank) {
  DimOrder order(rank);
  std::iota(order.begin(), order.end(), 0);
  return order;
}

DimOrder findChannelsLast(size_t rank) {
  DimOrder order = listDims(rank);
  if (rank == 4 || rank == 5)
    std::rotate(order.begin() + 1, order.begin() + 2, order.end());
  return order;
}

Array Tensors::create(Tensor element, std::vector<Dim> dims,
                      const DimOrder &order) {
  if (isDetached && isFloat(element.dtype))
    element.value = norm::DetachOp::create(e.builder, element.value);
  Array array{element.dtype, static_cast<int32_t>(storages.size()),
              std::move(dims)};
  storages.push_back({.element = element, .isDetached = isDetached});
  for (int32_t dim : order.empty() ? listDims(array.dims.size()) : order)
    llvm::append_range(array.order, array.dims[dim].axes);
  axes.keepApart(array.order);
  return array;
}

Tensor Tensors::read(const Array &array) const {
  Tensor element = storages[array.storage].element;
  if (array.isDetached && isFloat(element.dtype))
    element.value = norm::DetachOp::create(e.builder, element.value);
  return element;
}

Array Tensors::createLike(Tensor element, const Array &like) {
  return create(element, like.dims, findOrder(like));
}

Axes Tensors::listAxes(ArrayRef<Dim> dims) const {
  Axes all;
  for (const Dim &dim : dims)
    all.append(axes.resolve(dim.axes));
  return all;
}

ptrdiff_t Tensors::locate(const Array &array, size_t dim) const {
  Axes order = axes.resolve(array.order), own = listAxes(array.dims[dim]);
  auto *found = std::ranges::find_first_of(order, own);
  return found == order.end() ? -1 : found - order.begin();
}

/// A dimension of 1, or one that is expanded, stays where it is.
DimOrder Tensors::findOrder(const Array &array) const {
  DimOrder order = listDims(array.dims.size()), placed;
  for (int32_t dim : order)
    if (locate(array, dim) >= 0)
      placed.push_back(dim);
  DimOrder sorted = placed;
  std::ranges::sort(sorted, {},
                    [&](int32_t dim) { return locate(array, dim); });
  for (auto [place, dim] : llvm::zip(placed, sorted))
    order[place] = dim;
  return order;
}

Array Tensors::window(const Array &array, ArrayRef<Axis> from, const Dim &to,
                      Size start, int64_t step) {
  Tensor element = read(array);
  element.value = norm::SliceOp::create(e.builder, element.value, emit(start),
                                        step, from, to.axes);
  Array part = array;
  part.storage = create(element, {}).storage;
  part.order.clear();
  Axes gone = axes.resolve(from), fresh = to.axes;
  for (Axis axis : axes.resolve(array.order))
    llvm::append_range(part.order, llvm::is_contained(gone, axis)
                                       ? std::exchange(fresh, {})
                                       : Axes{axis});
  return part;
}

/// Twice, because a new axis may turn out to be one that is yet to be replaced.
Array Tensors::rename(Array array) {
  for (size_t turn = 0; turn < 2 * array.dims.size(); ++turn) {
    size_t i = turn % array.dims.size();
    if (array.dims[i].axes.empty())
      continue;
    Dim fresh = addDim(array.dims[i].extent);
    array = window(array, array.dims[i].axes, fresh, sizes.constant(0));
    array.dims[i] = fresh;
  }
  axes.keepApart(listAxes(array.dims));
  return array;
}

Expected<bool> Tensors::join(std::vector<Dim> &dims, const Array &array) {
  std::vector<Dim> joined = dims;
  bool fits = true;
  for (auto [dim, own] :
       llvm::zip(llvm::reverse(joined), llvm::reverse(array.dims))) {
    if (own.axes.empty())
      continue;
    if (dim.axes.empty())
      dim = own;
    else if (!dim.extent.equals(own.extent))
      return failCall("the shapes " + describeDims(dims) + " and " +
                      describeDims(array.dims) + " do not broadcast");
    fits &= axes.unify(dim.axes, own.axes);
  }
  if (!fits || !axes.keepApart(listAxes(joined)))
    return false;
  dims = joined;
  return true;
}

Expected<std::pair<std::vector<Dim>, DimOrder>>
Tensors::broadcast(MutableArrayRef<Array> arrays) {
  std::vector<Dim> dims;
  for (Array &array : arrays) {
    if (array.dims.size() > dims.size())
      dims.insert(dims.begin(), array.dims.size() - dims.size(),
                  {{}, sizes.constant(1)});
    if (NORMC_TRY(join(dims, array)))
      continue;
    // As in `x + x.T`, where one axis would be in two places.
    array = rename(array);
    if (!NORMC_TRY(join(dims, array)))
      return e.fail("the axes of these tensors cannot be matched");
  }

  // Of two dimensions, the first operand that has both says which is outside.
  auto isOutside = [&](size_t first, size_t second) -> std::optional<bool> {
    for (const Array &array : arrays) {
      size_t lacking = dims.size() - array.dims.size();
      if (std::min(first, second) < lacking)
        continue;
      ptrdiff_t one = locate(array, first - lacking),
                other = locate(array, second - lacking);
      if (one >= 0 && other >= 0)
        return one < other;
    }
    return std::nullopt;
  };
  DimOrder order = listDims(dims.size());
  for (size_t next = order.size(); next-- > 0;)
    for (size_t own = next, inner = next + 1; inner < order.size(); ++inner) {
      std::optional<bool> stays = isOutside(order[own], order[inner]);
      if (stays == true)
        break;
      if (stays)
        std::swap(order[std::exchange(own, inner)], order[inner]);
    }
  return std::pair(dims, order);
}

bool Tensors::isDense(int32_t operand) {
  const ExampleOperand &example = sizes.getExample()[operand];
  DimOrder order = listDims(example.shape.size());
  std::ranges::sort(order, {},
                    [&](int32_t dim) { return example.strides[dim]; });
  Size dense = sizes.constant(1);
  for (int32_t dim : order) {
    Size extent = sizes.leaf(Formula::Extent, operand, dim);
    if (!extent.equals(1) &&
        !sizes.leaf(Formula::Stride, operand, dim).equals(dense))
      return false;
    dense = dense * extent;
  }
  return true;
}

llvm::Error Tensors::checkChange(const Array &target) {
  const Storage &storage = storages[target.storage];
  if (storage.isScattered)
    return e.fail("the rows of this tensor have been written by an index, so "
                  "it cannot be changed again; pass its parts as separate "
                  "arguments");
  if (storage.isShared ||
      axes.resolve(target.order).size() != listAxes(target.dims).size())
    return e.fail("this tensor shares its memory with a slice or an expanded "
                  "or detached tensor, or may do so after to(memory_format=), "
                  "so it cannot be changed in place; "
                  "write `x = x * y` for `x *= y`");
  if (storage.operand < 0 && (isDetached || target.isDetached) &&
      !storage.isDetached && isFloat(target.dtype))
    return e.fail("under no_grad or through .data, only an argument can be "
                  "changed in place; for a straight-through gradient write `x "
                  "+ (y - x).detach()`");
  if (storage.operand >= 0 && storage.mayHaveCopy && !isDense(storage.operand))
    return failCall("this changes an argument with gaps in its memory, which "
                    "reshape() or contiguous() may have copied; write `x = x * "
                    "y` for `x *= y`, or clone() it");
  return llvm::Error::success();
}

Value Tensors::detachIfUntracked(const Array &target, Value value) {
  if ((isDetached || target.isDetached) && isFloat(target.dtype))
    return norm::DetachOp::create(e.builder, value);
  return value;
}

Expected<Object> Tensors::assign(const Array &target, const Object &value,
                                 bool casts) {
  NORMC_CHECK(checkChange(target));
  SmallVector<Array, 2> arrays{target};
  if (const auto *source = value.as<Array>())
    arrays.push_back(*source);
  std::vector<Dim> dims = NORMC_TRY(broadcast(arrays)).first;
  if (dims.size() != target.dims.size() ||
      listAxes(dims) != listAxes(target.dims))
    return failCall("a result of shape " + describeDims(dims) +
                    " cannot be written into a tensor of shape " +
                    describeDims(target.dims));
  Tensor element =
      value.as<Array>() ? read(arrays.back()) : NORMC_TRY(toScalar(value));
  if (!casts && kindOf(element.dtype) > kindOf(target.dtype))
    return e.fail("a result of " + Twine(nameOf(element.dtype)) +
                  " cannot be written into a tensor of " +
                  nameOf(target.dtype));
  if (element.dtype != target.dtype)
    element = e.cast(element, target.dtype);
  element.value = detachIfUntracked(target, element.value);
  storages[target.storage].element = element;
  storages[target.storage].writes.push_back({element.value, e.getLoc()});
  return Object{target};
}

Expected<Array> arrayArg(Emitter &e, const Object &arg) {
  if (const auto *array = arg.as<Array>())
    return *array;
  return e.fail("expected a tensor, but this is " + arg.describe());
}

Expected<size_t> dimArg(Emitter &e, const Object &arg, size_t rank) {
  int64_t dim = NORMC_TRY(integerArg(e, e.tensors->pin(arg), "a dimension"));
  // PyTorch lets a tensor with none pass for one with one.
  auto count = static_cast<int64_t>(std::max<size_t>(rank, 1));
  if (dim < -count || dim >= count)
    return e.tensors->failCall("dimension " + Twine(dim) +
                               " is out of range; it must be from " +
                               Twine(-count) + " to " + Twine(count - 1));
  return (dim + count) % count;
}

Args listArg(const Object &arg) {
  const auto *tuple = arg.as<Tuple>();
  if (!tuple)
    return arg;
  return tuple->items.size() == 1 ? listArg(tuple->items[0])
                                  : Args(tuple->items);
}

} // namespace normc::frontend
