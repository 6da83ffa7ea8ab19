// Parts of tensors: indices, slices, the rows of a table that are read or
// written, flips, and concatenation.

#include "compiler/Frontend/Torch/Tensors.h"

#include "mlir/Dialect/Arith/IR/Arith.h"

using namespace mlir;
using llvm::Expected;

namespace normc::frontend {

Expected<Span> findSpan(Tensors &t, const Slice &slice, Size extent) {
  std::array<Size, 2> ends{t.sizes.constant(0), extent};
  for (auto [end, bound] : llvm::zip(ends, slice.bounds)) {
    if (bound.isNone())
      continue;
    Size given = NORMC_TRY(t.toSize(bound, "the bound of a slice"));
    end = given.isBelow(0) ? (given + extent).max(0) : given.min(extent);
  }
  int64_t step = 1;
  if (!slice.bounds.empty() && !slice.bounds[2].isNone())
    step = NORMC_TRY(integerArg(t.e, t.pin(slice.bounds[2]), "a slice's step"));
  if (step < 1)
    return t.failCall("a slice's step must be positive");
  Size length = (ends[1] - ends[0]).max(0);
  return Span{ends[0], step > 1 ? (length - 1) / step + 1 : length, step};
}

bool isEllipsis(const Object &index) {
  return index.as<Symbol>() && index.as<Symbol>()->path == "...";
}

namespace {

Expected<Size> findPlace(Tensors &t, const Object &index, Size extent) {
  Size place = NORMC_TRY(t.toSize(index, "an index"));
  place = place.isBelow(0) ? place + extent : place;
  if (place.isBelow(0) || !place.isBelow(extent))
    return t.failCall("the index " + index.describe() +
                      " is out of range for a length of " +
                      Twine(extent.getExample()));
  return place;
}

Expected<Object> indexTuple(Tensors &t, Args items, const Object &index) {
  Size count = t.sizes.constant(std::ssize(items));
  if (!index.as<Slice>())
    return items[NORMC_TRY(findPlace(t, index, count)).pin()];
  Span span = NORMC_TRY(findSpan(t, *index.as<Slice>(), count));
  Tuple part;
  for (int64_t i = 0; i < span.length.pin(); ++i)
    part.items.push_back(items[span.start.pin() + i * span.step]);
  return Object{part};
}

llvm::Error checkIndex(Emitter &e, const Array &index) {
  if (isFloat(index.dtype) || index.dtype == DType::Bool ||
      index.dtype == DType::UInt8)
    return e.fail(
        "a tensor that indexes another must hold signed integers; for a "
        "mask, use torch.where");
  return llvm::Error::success();
}

/// An index that is out of range reads nothing. It gives NaN, or an integer 0.
Expected<Array> gather(Tensors &t, const Array &table, size_t dim,
                       Array index) {
  Emitter &e = t.e;
  NORMC_CHECK(checkIndex(e, index));
  auto listResult = [&] {
    std::vector<Dim> dims = table.dims;
    dims.insert(dims.erase(dims.begin() + static_cast<ptrdiff_t>(dim)),
                index.dims.begin(), index.dims.end());
    return dims;
  };
  if (!t.axes.keepApart(t.listAxes(listResult())))
    index = t.rename(index);
  ImplicitLocOpBuilder &b = e.builder;
  Value given = e.cast(t.read(index), DType::Int64).value;
  Value extent = t.emit(table.dims[dim].extent);
  Value isNegative =
      arith::CmpIOp::create(b, arith::CmpIPredicate::slt, given, e.index(0));
  Value place = arith::SelectOp::create(
      b, isNegative, arith::AddIOp::create(b, given, extent), given);
  Tensor element = t.read(table);
  element.value =
      norm::GatherOp::create(b, element.value, place, table.dims[dim].axes);
  if (auto type = dyn_cast<FloatType>(element.value.getType())) {
    Value exists =
        arith::CmpIOp::create(b, arith::CmpIPredicate::ult, place, extent);
    Value missing = arith::ConstantFloatOp::create(
        b, type, APFloat::getNaN(type.getFloatSemantics()));
    element.value = arith::SelectOp::create(b, exists, element.value, missing);
  }
  return t.create(element, listResult());
}

Expected<Object> indexArray(Tensors &t, Array array, Args items) {
  size_t named = llvm::count_if(items, [](const Object &item) {
    return !item.isNone() && !isEllipsis(item);
  });
  if (named > array.dims.size() || llvm::count_if(items, isEllipsis) > 1)
    return t.failCall("a tensor of shape " + describeDims(array.dims) +
                      " has too many indices");
  size_t next = 0, skipped = array.dims.size() - named;
  std::optional<std::pair<size_t, Array>> rows;
  for (const Object &item : items) {
    const auto *slice = item.as<Slice>();
    if (isEllipsis(item)) {
      next += skipped;
    } else if (item.isNone()) {
      array.dims.insert(array.dims.begin() + static_cast<ptrdiff_t>(next++),
                        {{}, t.sizes.constant(1)});
    } else if (const auto *index = item.as<Array>()) {
      if (std::exchange(rows, {{next++, *index}}))
        return t.e.fail("only one index can be a tensor; write x[i][:, j] for "
                        "every pair, or "
                        "torch.where(torch.arange(n) == j[:, None], x, "
                        "0).sum(-1) for one element of each row");
    } else if (item.constant<bool>() || item.as<Tuple>()) {
      return t.e.fail("an index must be an integer, a slice, None, ... or a "
                      "tensor of integers, not " +
                      item.describe());
    } else if (slice &&
               llvm::all_of(slice->bounds, std::mem_fn(&Object::isNone))) {
      ++next;
    } else {
      Dim from = array.dims[next];
      Span span = slice ? NORMC_TRY(findSpan(t, *slice, from.extent))
                        : Span{NORMC_TRY(findPlace(t, item, from.extent)),
                               t.sizes.constant(1), 1};
      Dim to{t.axes.addSlice(from.axes, span.start, span.step, span.length,
                             t.listAxes(array.dims)),
             span.length};
      t.storages[array.storage].isShared = true;
      array = t.window(array, from.axes, to, span.start, span.step);
      t.storages[array.storage].isShared = true;
      if (slice)
        array.dims[next++] = to;
      else
        array.dims.erase(array.dims.begin() + static_cast<ptrdiff_t>(next));
      t.axes.keepApart(t.listAxes(array.dims));
    }
  }
  return t.view(rows ? NORMC_TRY(gather(t, array, rows->first, rows->second))
                     : array);
}

/// (tensor, dim, start, stop), or an index in the place of both.
Expected<Object> takeAlong(Emitter &e, Args args) {
  Array array = NORMC_TRY(arrayArg(e, args[0]));
  std::vector<Object> index(NORMC_TRY(dimArg(e, args[1], array.dims.size())),
                            {Slice()});
  index.push_back(args[3].isNone() ? args[2]
                                   : Object{Slice{{args[2], args[3], {}}}});
  return indexArray(*e.tensors, array, index);
}

/// (tensors, dim). The prelude has checked their shapes. Returns a tuple of the
/// tensors, each padded to the whole length, and the numbers along that.
Expected<Object> padAll(Emitter &e, Args args) {
  Tensors &t = *e.tensors;
  Args parts = listArg(args[0]);
  size_t dim = *args[1].constant<int64_t>();
  Size start = t.sizes.constant(0), total = start;
  for (const Object &part : parts)
    total = total + NORMC_TRY(arrayArg(e, part)).dims[dim].extent;
  Dim whole = t.addDim(total);
  Tuple padded;
  for (const Object &part : parts) {
    std::vector<Dim> dims = part.as<Array>()->dims;
    Dim own = std::exchange(dims[dim], whole);
    Tensor element = t.read(*part.as<Array>());
    element.value = norm::PadOp::create(e.builder, element.value, t.emit(start),
                                        1, own.axes, whole.axes);
    padded.items.push_back({t.create(element, dims)});
    start = start + own.extent;
  }
  std::vector<Dim> along(parts[0].as<Array>()->dims.size() - dim,
                         {{}, t.sizes.constant(1)});
  along.front() = whole;
  padded.items.push_back({t.create(
      {norm::IndexOp::create(e.builder, whole.axes), DType::Int64}, along)});
  return Object{padded};
}

Expected<Object> toIndex(Emitter &e, Args args) {
  Array index = NORMC_TRY(arrayArg(e, args[0]));
  NORMC_CHECK(checkIndex(e, index));
  return Object{e.tensors->createLike(
      e.cast(e.tensors->read(index), DType::Int64), index)};
}

/// (target, first, end, index, values). The int64 `index` numbers the points of
/// the target's dimensions from `first` up to `end`.
Expected<Object> scatter(Emitter &e, Args args) {
  Tensors &t = *e.tensors;
  Array target = NORMC_TRY(arrayArg(e, args[0]));
  Array index = NORMC_TRY(arrayArg(e, args[3]));
  Array values = NORMC_TRY(arrayArg(e, args[4]));
  if (const Tensors::Storage &own = t.storages[target.storage];
      own.viewed >= 0 && !own.isChanged() && !own.isShared)
    target.storage = own.viewed;
  NORMC_CHECK(t.checkChange(target));
  if (const Tensors::Storage &own = t.storages[target.storage];
      own.operand < 0 || own.isChanged())
    return e.fail("only an argument that is still unchanged can have its rows "
                  "written by an index; build any other tensor with "
                  "torch.where or torch.cat");
  if (values.dtype != target.dtype)
    return e.fail("values of " + Twine(nameOf(values.dtype)) +
                  " cannot be written into rows of " + nameOf(target.dtype) +
                  "; convert them with .to()");
  ArrayRef<Dim> all = target.dims;
  size_t first = *args[1].constant<int64_t>(),
         end = *args[2].constant<int64_t>();
  auto listWritten = [&] {
    std::vector<Dim> dims = all.take_front(first);
    llvm::append_range(dims, index.dims);
    llvm::append_range(dims, all.drop_front(end));
    return dims;
  };
  if (!t.axes.keepApart(t.listAxes(listWritten())))
    index = t.rename(index);
  std::vector<Dim> written = listWritten();
  std::array arrays{t.create(t.read(index), written), values};
  std::vector<Dim> dims = NORMC_TRY(t.broadcast(arrays)).first;
  if (dims.size() != written.size() || t.listAxes(dims) != t.listAxes(written))
    return t.failCall("values of shape " + describeDims(values.dims) +
                      " cannot be written into rows of shape " +
                      describeDims(written));
  Value stored = t.detachIfUntracked(
      target, e.cast(t.read(arrays.back()), target.dtype).value);
  Tensors::Storage &storage = t.storages[target.storage];
  storage.element.value = norm::ScatterOp::create(
      e.builder, stored, t.read(index).value, storage.element.value,
      t.listAxes(index.dims), t.listAxes(all.slice(first, end - first)));
  storage.writes.push_back({storage.element.value, e.getLoc()});
  storage.isScattered = true;
  return Object{target};
}

Expected<Object> flip(Emitter &e, Args args) {
  Tensors &t = *e.tensors;
  Array array = NORMC_TRY(arrayArg(e, args[0]));
  Tensor element = t.read(array);
  // Only elements of 32 bits or more can change places in the registers.
  if (element.value.getType().isF16() || element.value.getType().isBF16())
    element.value = e.cast(element, DType::Float32).value;
  std::set<size_t> seen;
  for (const Object &item : listArg(args[1])) {
    size_t dim = NORMC_TRY(dimArg(e, item, array.dims.size()));
    if (!seen.insert(dim).second)
      return t.failCall("flip() is given dimension " + Twine(dim) + " twice");
    if (dim < array.dims.size() && !array.dims[dim].axes.empty())
      element.value =
          norm::FlipOp::create(e.builder, element.value, array.dims[dim].axes);
  }
  return Object{t.createLike(element, array)};
}

constexpr Builtin builtins[] = {
    {"flip", "input *dims", flip},
    {"_index", "input", toIndex},
    {"_scatter", "input first end index values", scatter},
    {"_take", "input dim start stop?", takeAlong},
    {"_pad_all", "tensors dim", padAll},
};

} // namespace

ArrayRef<Builtin> getTorchIndexing() { return builtins; }

Expected<Object> Tensors::subscript(const Object &owner, const Object &index) {
  if (const auto *tuple = owner.as<Tuple>())
    return indexTuple(*this, tuple->items, index);
  if (!owner.as<Array>())
    return e.fail("only tensors and tuples can be indexed, and this is " +
                  owner.describe());
  const auto *items = index.as<Tuple>();
  return indexArray(*this, *owner.as<Array>(),
                    items ? Args(items->items) : index);
}

} // namespace normc::frontend
