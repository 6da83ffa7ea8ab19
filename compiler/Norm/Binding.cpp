#include "compiler/Norm/Binding.h"

#include "compiler/Tile/Transforms/Rewriting.h"
#include "dialects/Tile/Tile.h"
#include "support/Error.h"
#include "support/Schedule.h"

#include "mlir/Dialect/Arith/IR/Arith.h"

using namespace mlir;

namespace normc {

Binding::Binding(func::FuncOp function, Sizes &sizes)
    : function(function), sizes(sizes),
      firstResult(static_cast<int32_t>(function.getNumArguments())),
      firstBuffer(firstResult +
                  static_cast<int32_t>(function.getNumResults())) {
  for (FormulaId id :
       function->getAttrOfType<DenseI32ArrayAttr>(norm::extentsAttrName)
           .asArrayRef())
    extents.push_back(sizes.at(id));
  for (auto [i, type] : llvm::enumerate(function.getArgumentTypes()))
    addOperand(type, function.getArgAttr(i, norm::dimsAttrName));
  for (auto [i, type] : llvm::enumerate(function.getResultTypes()))
    addOperand(type, function.getResultAttr(i, norm::dimsAttrName));
  foldEmptyAxes();
  findOrder();
}

void Binding::addOperand(Type type, Attribute dims) {
  auto operand = static_cast<int32_t>(memories.size());
  Memory &memory = memories.emplace_back();
  if (!dims)
    return;
  memory.element = type;
  memory.dims = norm::readDims(dims);
  if (operand >= firstResult)
    memory.twin =
        static_cast<int32_t>(sizes.leaf(Formula::Twin, operand).pin());
  else if (function.getArgument(operand).use_empty())
    return;

  std::vector<std::pair<Size, const Axes *>> steps;
  for (auto [dim, own] : llvm::enumerate(memory.dims)) {
    Size stride =
        sizes.leaf(Formula::Stride, operand, static_cast<int32_t>(dim));
    if (own.empty() ||
        (stride.getExample() ? stride.isSurely(0) : stride.equals(0)))
      continue;
    steps.emplace_back(stride, &own);
  }
  std::ranges::sort(steps, {}, [](const auto &each) {
    return std::pair(-std::abs(each.first.getExample()), each.second);
  });
  Size dense = sizes.constant(1), inner = sizes.constant(0);
  for (auto &[stride, own] : llvm::reverse(steps)) {
    // An open extent may be 1, and then any stride will do.
    Size slack = stride - dense, extent = extentOf(*own);
    if (!(extent.isOpen() ? slack * (extent - 1).min(1) : slack).equals(0)) {
      dense = stride;
      stride.max(stride * -1).isBelow(inner.max(inner * -1));
    }
    inner = stride;
    for (Axis axis : llvm::reverse(*own)) {
      memory.order.insert(memory.order.begin(), axis);
      memory.strides[axis] = dense;
      dense = dense * extents[axis];
    }
  }
}

void Binding::foldEmptyAxes() {
  for (Operation *op : listOps(function)) {
    auto reduce = dyn_cast<norm::ReduceOp>(op);
    if (!isEmpty(reduce ? reduce.getAxes() : norm::getRebound(op)))
      continue;
    Builder b(op->getLoc(), op);
    Type type = op->getResult(0).getType();
    replace(op, reduce && reduce.getKind() == norm::Reduction::Mean
                    ? filled(b, type, std::nan(""))
                    : arith::ConstantOp::create(b, b.getZeroAttr(type)));
  }
}

void Binding::place(ArrayRef<Axis> list) {
  auto *inner = order.end();
  for (Axis axis : llvm::reverse(list)) {
    auto *known = llvm::find(order, axis);
    inner = known == order.end() ? order.insert(inner, axis) : known;
  }
}

/// The argument with the most axes decides. A slice lies where its source does.
void Binding::findOrder() {
  auto arguments = llvm::to_vector(llvm::seq(firstResult));
  std::ranges::sort(arguments, {}, [&](int32_t i) {
    return std::pair(-std::ssize(memories[i].order), i);
  });
  if (!arguments.empty())
    place(memories[arguments.front()].order);
  for (Operation &op : function.front()) {
    for (NamedAttribute each : op.getAttrDictionary())
      if (auto list = dyn_cast<DenseI32ArrayAttr>(each.getValue()))
        named.push_back(setOf(list));
    auto to = op.getAttrOfType<DenseI32ArrayAttr>("to");
    ArrayRef<Axis> from = norm::getRebound(&op);
    if (to && !from.empty() && llvm::is_contained(order, from.back())) {
      Axes both(to.asArrayRef());
      both.push_back(from.back());
      place(both);
    }
  }
  for (int32_t i : arguments)
    place(memories[i].order);
  for (int32_t i = firstResult; i < firstBuffer; ++i)
    place(memories[i].order);
  for (Axis axis = 0; axis < std::ssize(extents); ++axis)
    if (!llvm::is_contained(order, axis))
      order.insert(order.begin(), axis);
}

Size Binding::extentOf(ArrayRef<Axis> list) const {
  Size product = sizes.constant(1);
  for (Axis axis : llvm::reverse(list))
    product = product * extents[axis];
  return product;
}

bool Binding::isEmpty(ArrayRef<Axis> list) const {
  return llvm::any_of(list, [&](Axis axis) {
    return extents[axis].isConstant() && !extents[axis].getExample();
  });
}

Axes Binding::sort(const AxisSet &set) const {
  Axes sorted;
  llvm::copy_if(order, std::back_inserter(sorted),
                [&](Axis axis) { return set[axis]; });
  return sorted;
}

Axes Binding::takeInnerGroup(ArrayRef<Axis> list) const {
  auto areAlike = [&](Axis outer, Axis inner) {
    auto continues = [&](const Memory &memory) {
      auto own = memory.strides.find(outer), next = memory.strides.find(inner);
      if (own == memory.strides.end() || next == memory.strides.end())
        return own == next;
      return own->second.getId() == (next->second * extents[inner]).getId();
    };
    return std::all_of(memories.begin(), memories.begin() + firstBuffer,
                       continues) &&
           llvm::all_of(named, [&](const AxisSet &set) {
             return set[outer] == set[inner];
           });
  };
  size_t count = std::min<size_t>(list.size(), 1);
  while (count < list.size() &&
         areAlike(list[list.size() - count - 1], list[list.size() - count]))
    ++count;
  return Axes(list.take_back(count));
}

/// A sum must have one order in any batch, and in a batch of one a weight
/// varies along all there is. So a tensor with fewer dimensions is taken for a
/// weight then, and otherwise none need vary along the first.
SmallVector<int32_t> Binding::listFullTensors(const AxisSet &domain) const {
  // A slice of a tensor is read as the tensor would be.
  auto axesOf = [&](const Memory &memory) {
    AxisSet own = memory.getAxes();
    for (auto slice : func::FuncOp(function).getOps<norm::SliceOp>())
      if (slice.getStep() == 1 && !slice.getFrom().empty() &&
          isSubset(setOf(slice.getFrom()), own))
        own |= setOf(slice.getTo());
    return own;
  };
  const Memory *model = nullptr;
  for (const Memory &memory :
       llvm::make_range(memories.begin(), memories.begin() + firstBuffer))
    if (memory.element && isSubset(domain, axesOf(memory)) &&
        (!model || memory.dims.size() > model->dims.size()))
      model = &memory;
  SmallVector<int32_t> full;
  if (!model)
    return full;
  bool hasBatch = model->dims.size() > 1;
  AxisSet sample = hasBatch ? domain & ~setOf(model->dims.front()) : domain;
  for (int32_t i = 0; i < firstBuffer; ++i) {
    const Memory &memory = memories[i];
    bool isLower = memory.dims.size() < model->dims.size();
    if (memory.element && !(isLower && model->dims.front().empty()) &&
        isSubset(isLower || sample.none() ? domain : sample, axesOf(memory)))
      full.push_back(i);
  }
  return full;
}

int64_t Binding::countBytesRead(const AxisSet &domain) const {
  int64_t bytes = 0;
  for (int32_t i : listFullTensors(domain))
    if (i < firstResult)
      bytes += tile::elementBytes(memories[i].element);
  return std::max(bytes, findElementBytes(domain));
}

int64_t Binding::findElementBytes(const AxisSet &domain) const {
  int64_t bytes = 0;
  for (int32_t i : listFullTensors(domain))
    bytes = std::max(bytes, tile::elementBytes(memories[i].element));
  return bytes ? bytes : 4;
}

int64_t Binding::findRun(int32_t operand, ArrayRef<Axis> rows,
                         ArrayRef<Axis> lanes) const {
  const Memory &memory = memories[operand];
  if (operand >= firstBuffer || memory.order.empty() ||
      memory.order.back() != rows.back() ||
      (memory.getAxes() & setOf(lanes)).none() || memory.element.isInteger(1) ||
      !memory.strides.at(rows.back()).isSurely(1))
    return 1;
  int64_t bytes = tile::elementBytes(memory.element);
  int64_t run = extents[rows.back()].findAlignment(
      sizes.leaf(Formula::Address, operand).findAlignment(maxAccessBytes) /
      bytes);
  for (Axis axis : ArrayRef(memory.order).drop_back())
    run = memory.strides.at(axis).findAlignment(run);
  return run;
}

Axis Binding::addAxis(Size extent, Axis inner) {
  auto axis = static_cast<Axis>(extents.size());
  if (axis == maxAxes)
    throw Failure(ErrorKind::Source,
                  "this tensor function has too many different reductions; "
                  "split it in two");
  extents.push_back(extent);
  order.insert(llvm::find(order, inner), axis);
  function->setAttr(
      norm::extentsAttrName,
      DenseI32ArrayAttr::get(function.getContext(),
                             llvm::to_vector(llvm::map_range(
                                 extents, std::mem_fn(&Size::getId)))));
  return axis;
}

int32_t Binding::addBuffer(Type element, const AxisSet &set) {
  Memory &memory = memories.emplace_back(element, norm::Dims(), sort(set));
  for (auto [i, axis] : llvm::enumerate(memory.order))
    memory.strides[axis] = extentOf(ArrayRef(memory.order).drop_front(i + 1));
  return static_cast<int32_t>(memories.size()) - 1;
}

} // namespace normc
