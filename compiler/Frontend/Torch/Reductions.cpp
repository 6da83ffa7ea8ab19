// PyTorch's reductions, over any dimensions.

#include "compiler/Frontend/Promotion.h"
#include "compiler/Frontend/Torch/Tensors.h"

using namespace mlir;
using llvm::Expected;
using normc::norm::Reduction;

namespace normc::frontend {
namespace {

/// None, or an empty tuple, means all.
Expected<std::vector<bool>> markDims(Emitter &e, const Object &arg,
                                     size_t rank) {
  Args listed = arg.isNone() ? Args() : listArg(arg);
  std::vector<bool> marks(std::max<size_t>(rank, 1), listed.empty());
  for (const Object &item : listed) {
    size_t dim = NORMC_TRY(dimArg(e, item, rank));
    if (marks[dim])
      return e.tensors->failCall("dimension " + Twine(dim) + " is given twice");
    marks[dim] = true;
  }
  return marks;
}

template <Reduction Kind>
Expected<Object> reduce(Emitter &e, Args args) {
  Tensors &t = *e.tensors;
  Array array = NORMC_TRY(arrayArg(e, args[0]));
  DType dtype = array.dtype;
  if (Kind == Reduction::Mean && !isFloat(dtype))
    return e.fail("a mean needs floats, but this is " + args[0].describe() +
                  "; convert it with .float()");
  if (Kind != Reduction::Sum && dtype == DType::UInt64)
    return e.fail("the extremes of uint64 are not supported; use .long()");
  std::vector<bool> marks = NORMC_TRY(markDims(e, args[1], array.dims.size()));
  std::vector<Dim> kept, reduced;
  for (auto [dim, isReduced] : llvm::zip(array.dims, marks)) {
    (isReduced ? reduced : kept).push_back(dim);
    if (isReduced && isTrue(t.decide(args[2])))
      kept.push_back({{}, t.sizes.constant(1)});
  }
  Axes axes = t.listAxes(reduced);
  bool findsExtreme = Kind == Reduction::Max || Kind == Reduction::Min;
  if (findsExtreme && t.axes.extentOf(axes).equals(0))
    return t.failCall("a tensor of shape " + describeDims(array.dims) +
                      " has no extreme along an empty dimension");

  Tensor element = e.cast(t.read(array), isFloat(dtype) ? accumulatorFor(dtype)
                                                        : DType::Int64);
  if (!axes.empty())
    element.value = norm::ReduceOp::create(e.builder, Kind, element.value,
                                           Value(), axes, IntegerAttr());
  if (isFloat(dtype))
    element.dtype = dtype;
  else if (findsExtreme)
    element = e.cast(element, dtype);
  return Object{t.create(element, kept)};
}

/// The elements that each result of such a reduction takes.
Expected<Object> count(Emitter &e, Args args) {
  Array array = NORMC_TRY(arrayArg(e, args[0]));
  Size product = e.tensors->sizes.constant(1);
  for (auto [dim, isReduced] : llvm::zip(
           array.dims, NORMC_TRY(markDims(e, args[1], array.dims.size()))))
    product = isReduced ? product * dim.extent : product;
  return e.tensors->wrap(product);
}

constexpr StringLiteral parameters = "input dim? keepdim?";

constexpr Builtin builtins[] = {
    {"_sum", parameters, reduce<Reduction::Sum>},
    {"_mean", parameters, reduce<Reduction::Mean>},
    {"amax", parameters, reduce<Reduction::Max>},
    {"amin", parameters, reduce<Reduction::Min>},
    {"_count", "input dim?", count},
};

} // namespace

ArrayRef<Builtin> getTorchReductions() { return builtins; }

} // namespace normc::frontend
