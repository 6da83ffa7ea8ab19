// Reshapes, permutations and memory formats. They name axes, and move nothing.

#include "compiler/Frontend/Torch/Tensors.h"

using namespace mlir;
using llvm::Expected;

namespace normc::frontend {
namespace {

constexpr size_t maxRank = 64;

Expected<SmallVector<Size>> sizesArg(Emitter &e, const Object &arg) {
  if (listArg(arg).size() > maxRank)
    return e.fail("a tensor has at most " + Twine(maxRank) + " dimensions");
  SmallVector<Size> extents;
  for (const Object &item : listArg(arg))
    extents.push_back(NORMC_TRY(e.tensors->toSize(item, "an extent")));
  return extents;
}

/// Fills in a -1, and returns its place.
Expected<std::optional<size_t>> completeShape(Tensors &t, const Array &array,
                                              MutableArrayRef<Size> extents) {
  std::vector<Dim> asked;
  std::optional<size_t> inferred;
  Size known = t.sizes.constant(1), total = known;
  bool fits = true;
  for (auto [i, extent] : llvm::enumerate(extents)) {
    asked.push_back({{}, extent});
    if (!extent.isBelow(0))
      known = known * extent;
    else
      fits &= extent.equals(-1) && !std::exchange(inferred, i);
  }
  for (const Dim &dim : array.dims)
    total = total * dim.extent;
  if (!fits || !(inferred ? known.getExample() && (total % known).equals(0)
                          : total.equals(known)))
    return t.failCall("a tensor of shape " + describeDims(array.dims) +
                      " cannot be reshaped to " + describeDims(asked));
  if (inferred)
    extents[*inferred] = total / known;
  return inferred;
}

/// Whether each dimension's axes are neighbours in memory.
bool isView(Tensors &t, const Array &array) {
  Axes order = t.axes.resolve(array.order);
  return llvm::all_of(array.dims, [&](const Dim &dim) {
    Axes own = t.listAxes(dim);
    return std::ranges::find_first_of(order, own) == order.end() ||
           !std::ranges::search(order, own).empty();
  });
}

/// PyTorch's `view` never copies, and its `reshape` may.
template <bool MayCopy>
Expected<Object> reshape(Emitter &e, Args args) {
  Tensors &t = *e.tensors;
  Array array = NORMC_TRY(arrayArg(e, args[0]));
  SmallVector<Size> extents = NORMC_TRY(sizesArg(e, args[1]));
  std::optional<size_t> inferred = NORMC_TRY(completeShape(t, array, extents));
  Axes flat = t.listAxes(array.dims);
  Size total = t.axes.extentOf(flat);
  std::optional<norm::Dims> groups;
  if (total.getExample())
    groups = t.axes.regroup(flat, extents);

  std::vector<Dim> dims;
  for (auto [i, extent] : llvm::enumerate(extents))
    dims.push_back(
        groups ? Dim{(*groups)[i],
                     inferred == i ? t.axes.extentOf((*groups)[i]) : extent}
               : t.addDim(extent));
  if (!groups) {
    // As from 2 x 3 to 3 x 2. Each element is then found by its number.
    t.storages[array.storage].isShared = true;
    Array found =
        t.window(array, flat, {t.listAxes(dims), total}, t.sizes.constant(0));
    Array result = t.create(t.read(found), dims);
    t.storages[result.storage].isShared = true;
    return Object{result};
  }
  array.dims = dims;
  // PyTorch would copy, and so make it contiguous.
  if (!isView(t, array)) {
    Array copy = t.create(t.read(array), dims);
    if (!MayCopy && t.axes.resolve(array.order).size() == flat.size())
      t.storages[copy.storage].viewed = array.storage;
    return Object{copy};
  }
  t.storages[array.storage].mayHaveCopy |=
      MayCopy && llvm::any_of(dims, [&](const Dim &dim) {
        return t.listAxes(dim).size() > 1;
      });
  return t.view(array);
}

/// As in PyTorch, no gradient goes through it.
Expected<Object> viewBits(Emitter &e, Args args) {
  Tensors &t = *e.tensors;
  Array array = NORMC_TRY(arrayArg(e, args[0]));
  DType dtype = NORMC_TRY(dtypeArg(e, args[1]));
  if (dtype == array.dtype)
    return args[0];
  if (bytesOf(dtype) != bytesOf(array.dtype) || dtype == DType::Bool)
    return e.fail(
        "view() takes a dtype of the same size but bool, so it cannot make " +
        Twine(nameOf(dtype)) + " of " + args[0].describe());
  Tensor element = e.cast(
      t.read(array), array.dtype == DType::Bool ? DType::UInt8 : array.dtype);
  element.value = norm::DetachOp::create(e.builder, element.value);
  Object bits = NORMC_TRY(findLanguageBuiltin(e, "cast")->emit(
      e, {Object{element}, args[1], Object(), constantObject(true)}));
  Array view = t.createLike(*bits.as<Tensor>(), array);
  for (int32_t storage : {array.storage, view.storage})
    t.storages[storage].isShared = true;
  return Object{view};
}

Expected<Object> view(Emitter &e, Args args) {
  Args given = listArg(args[1]);
  if (given.size() != 1 || !given[0].constant<DType>())
    return reshape<false>(e, args);
  return viewBits(e, {args[0], given[0]});
}

Expected<Object> permute(Emitter &e, Args args) {
  Array array = NORMC_TRY(arrayArg(e, args[0]));
  std::vector<Dim> dims;
  std::set<size_t> seen;
  for (const Object &item : listArg(args[1]))
    if (size_t dim = NORMC_TRY(dimArg(e, item, array.dims.size()));
        dim < array.dims.size() && seen.insert(dim).second)
      dims.push_back(array.dims[dim]);
  if (dims.size() != array.dims.size() ||
      listArg(args[1]).size() != dims.size())
    return e.tensors->failCall("permute() needs each of the tensor's " +
                               Twine(array.dims.size()) + " dimensions once");
  array.dims = dims;
  return e.tensors->view(array);
}

Expected<Object> expand(Emitter &e, Args args) {
  Tensors &t = *e.tensors;
  Array array = NORMC_TRY(arrayArg(e, args[0]));
  std::string shape = describeDims(array.dims);
  SmallVector<Size> extents = NORMC_TRY(sizesArg(e, args[1]));
  bool fits = extents.size() >= array.dims.size();
  size_t added = fits ? extents.size() - array.dims.size() : 0;
  array.dims.insert(array.dims.begin(), added, {{}, t.sizes.constant(1)});
  for (size_t i = 0; fits && i < extents.size(); ++i) {
    Dim &dim = array.dims[i];
    if (extents[i].isBelow(0))
      fits = i >= added && extents[i].equals(-1);
    else if (dim.axes.empty())
      dim = t.addDim(extents[i]);
    else
      fits = dim.extent.equals(extents[i]);
  }
  if (!fits)
    return t.failCall("a tensor of shape " + shape + " cannot be expanded to " +
                      show({Tuple{listArg(args[1]).vec()}}));
  t.axes.keepApart(t.listAxes(array.dims));
  return t.view(array);
}

bool liesIn(Tensors &t, const Array &array, const DimOrder &order) {
  Axes wanted;
  for (int32_t dim : order)
    wanted.append(t.listAxes(array.dims[dim]));
  return wanted == t.axes.resolve(array.order);
}

Expected<DimOrder> formatArg(Emitter &e, const Object &arg,
                             const Array &array) {
  size_t rank = array.dims.size();
  const auto *symbol = arg.as<Symbol>();
  StringRef name = symbol ? StringRef(symbol->path) : "";
  if (arg.isNone() || name == "torch.contiguous_format")
    return listDims(rank);
  if (name == "torch.preserve_format")
    return e.tensors->findOrder(array);
  if (name != (rank == 4 ? "torch.channels_last" : "torch.channels_last_3d") ||
      (rank != 4 && rank != 5))
    return e.tensors->failCall(arg.describe() + " is no memory format for " +
                               Twine(rank) + " dimensions");
  return findChannelsLast(rank);
}

template <bool Copies>
Expected<Object> reformat(Emitter &e, Args args) {
  Tensors &t = *e.tensors;
  Array array = NORMC_TRY(arrayArg(e, args[0]));
  DimOrder order = NORMC_TRY(formatArg(e, args[1], array));
  if (Copies || !liesIn(t, array, order))
    return Object{t.create(t.read(array), array.dims, order)};
  t.storages[array.storage].mayHaveCopy = true;
  return Object{array};
}

/// As `to` with a memory format alone. It copies only if PyTorch would suggest
/// another, and for all but channels-last that suggests the contiguous one.
Expected<Object> toFormat(Emitter &e, Args args) {
  Tensors &t = *e.tensors;
  Array array = NORMC_TRY(arrayArg(e, args[0]));
  DimOrder order = NORMC_TRY(formatArg(e, args[1], array));
  if (const auto *symbol = args[1].as<Symbol>();
      symbol && symbol->path == "torch.preserve_format")
    return args[0];
  DimOrder first = listDims(order.size()),
           last = findChannelsLast(order.size());
  bool isLast = first != last && liesIn(t, array, last);
  if (isLast && liesIn(t, array, first))
    // The strides of its dimensions of 1 decide, and those are not known.
    t.storages[array.storage].isShared = true;
  else if (order != (isLast ? last : first))
    return Object{t.create(t.read(array), array.dims, order)};
  return Object{array};
}

/// Channels-last if all of `models` are that alone, and else contiguous.
Expected<Object> formatAs(Emitter &e, Args args) {
  Tensors &t = *e.tensors;
  Array array = NORMC_TRY(arrayArg(e, args[0]));
  DimOrder order = findChannelsLast(array.dims.size());
  for (const Object &each : listArg(args[1])) {
    Array model = NORMC_TRY(arrayArg(e, each));
    if (!liesIn(t, model, order) || liesIn(t, model, listDims(order.size())))
      return Object{t.create(t.read(array), array.dims)};
  }
  return Object{t.create(t.read(array), array.dims, order)};
}

Expected<Object> toDim(Emitter &e, Args args) {
  int64_t rank = NORMC_TRY(integerArg(e, args[1], "a rank"));
  return constantObject(
      static_cast<int64_t>(NORMC_TRY(dimArg(e, args[0], rank))));
}

/// The int64 tensor 0, 1, 2, ...
Expected<Object> countUpTo(Emitter &e, Args args) {
  Tensors &t = *e.tensors;
  Dim dim = t.addDim(NORMC_TRY(t.toSize(args[0], "the length")).max(0));
  return Object{t.create(
      {norm::IndexOp::create(e.builder, dim.axes), DType::Int64}, {dim})};
}

constexpr Builtin builtins[] = {
    {"reshape", "input *shape", reshape<true>},
    {"view", "self *shape", view},
    {"permute", "input *dims", permute},
    {"expand", "self *size", expand},
    {"broadcast_to", "input size", expand},
    {"contiguous", "self memory_format?", reformat<false>},
    {"_copy", "input memory_format?", reformat<true>},
    {"_to_format", "input memory_format", toFormat},
    {"_format_as", "input models", formatAs},
    {"_dim", "dim rank", toDim},
    {"_count_up_to", "end", countUpTo},
};

} // namespace

ArrayRef<Builtin> getTorchViews() { return builtins; }

} // namespace normc::frontend
