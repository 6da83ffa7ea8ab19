// Calls of tensor functions.

#include "runtime/Launch/BoundCall.h"
#include "runtime/Launch/Overlap.h"

namespace normc {

/// An artifact's formulas may name anything.
std::optional<int64_t> BoundArguments::read(const Formula &leaf) const {
  if (leaf.lhs < 0 || leaf.lhs >= std::ssize(operands))
    return std::nullopt;
  const Operand &operand = operands[leaf.lhs];
  if (leaf.op == Formula::Number || leaf.op == Formula::Twin)
    return static_cast<int64_t>(operand.bits);
  const View *view = operand.tensor;
  if (view && leaf.op == Formula::Address)
    return static_cast<int64_t>(view->isEmpty() ? 0 : view->address);
  if (!view || leaf.rhs < 0 || leaf.rhs >= std::ssize(view->shape))
    return std::nullopt;
  return (leaf.op == Formula::Extent ? view->shape : view->strides)[leaf.rhs];
}

bool BoundArguments::meets(const Typing &typing) {
  sizes.clear();
  return evaluate(typing.formulas, sizes,
                  [&](const Formula &leaf) { return read(leaf); });
}

Extents BoundArguments::shapeOf(const Typing &typing, size_t result) const {
  if (kernel.declaration.form == FunctionForm::Rows)
    return broadcast.shapeOf(typing.results[result]);
  Extents shape;
  for (FormulaId extent : typing.shapes[result].extents)
    shape.push_back(sizes[extent]);
  return shape;
}

bool BoundCall::meets(const Formulas &formulas, const LoadedProgram *program) {
  sizes.resize(instance->typing.formulas.size());
  return evaluate(
      formulas, sizes, [&](const Formula &leaf) -> std::optional<int64_t> {
        if (leaf.op < Formula::ResidentBlocks)
          return read(leaf);
        if (!program || leaf.lhs < 0 || leaf.lhs >= std::ssize(program->steps))
          return 1;
        const LoadedKernel &code = *program->steps[leaf.lhs].code;
        return leaf.op == Formula::RowsPerBlock ? code.schedule.rowsPerBlock
                                                : code.countResidentBlocks();
      });
}

static bool isSameTensor(const View &a, const View &b) {
  bool same =
      a.address == b.address && a.dtype == b.dtype && a.shape == b.shape;
  for (size_t dim = 0; same && dim < a.shape.size(); ++dim)
    same = a.shape[dim] == 1 || a.strides[dim] == b.strides[dim];
  return same;
}

void BoundCall::addTensorResult(const View &view, size_t inputCount) {
  if (mayOverlapItself(view))
    refuseArgument(view.describe() + " has the strides " +
                   toString(view.strides) +
                   ", so its elements may overlap each other");
  int64_t twin = -1;
  for (size_t i = 0; i < operands.size(); ++i) {
    const View *other = operands[i].tensor;
    if (!other || !rangesOverlap(view, *other) || !mayOverlap(view, *other))
      continue;
    if (i < inputCount && twin >= 0)
      refuseArgument(
          operands[twin].tensor->describe() + " overlaps " + other->describe() +
          ", and the function writes one of them; give each its own memory");
    if (i >= inputCount || !isSameTensor(view, *other))
      refuseArgument(view.describe() + " overlaps " + other->describe() +
                     "; what a function writes must be exactly one of its "
                     "inputs, or apart from every other tensor");
    twin = static_cast<int64_t>(i);
  }
  operands.push_back({&view, static_cast<uint64_t>(twin)});
  hasWork |= !view.isEmpty();
}

void BoundCall::bindTensors() {
  planned = true;
  const Typing &typing = instance->typing;
  size_t own = typing.results.size(), inputCount = operands.size();
  size_t count = own;
  if (call.flags & NORMC_CALL_RETURN_UPDATES)
    count += typing.updated.size();
  checkResultCount(count);
  results.reserve(own + typing.updated.size());
  for (size_t i = 0; i < own + typing.updated.size(); ++i) {
    const View *updated =
        i < own ? nullptr : operands[typing.updated[i - own]].tensor;
    if (i >= count) {
      if (call.args[findParameter(typing.updated[i - own])].kind ==
          NORMC_VALUE_CONST_TENSOR)
        refuseArgument(kernel.declaration.name + " changes '" +
                       std::string(updated->name) +
                       "' in place, but that may not be written");
      addTensorResult(results.emplace_back(*updated), inputCount);
      continue;
    }
    Extents shape = updated ? updated->shape : shapeOf(typing, i);
    Extents strides = updated ? makeDense(shape, findOrder(*updated))
                              : makeDense(shape, typing.shapes[i].order);
    DType dtype = updated ? updated->dtype : typing.results[i].dtype;
    const View &view = results.emplace_back(
        makeResult(i, count, dtype, shape, strides.data()));
    requireSameDevice(views.front(), view);
    if (view.shape != shape)
      refuseArgument(view.describe() + " must have the shape " +
                     toString(shape));
    if (!view.canHold(dtype))
      refuseArgument(
          view.describe() + " is " + std::string(nameOf(view.dtype)) +
          ", but the function returns " + std::string(nameOf(dtype)));
    addTensorResult(view, inputCount);
  }
}

size_t BoundArguments::findParameter(int32_t operand) const {
  size_t parameter = 0;
  while (types.at(parameter).kind == ArgumentType::Known || operand-- > 0)
    ++parameter;
  return parameter;
}

} // namespace normc
