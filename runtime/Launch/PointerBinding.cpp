// Calls of pointer-level kernels.

#include "runtime/Launch/BoundCall.h"
#include "support/Arithmetic.h"

#include "runtime/Launch/Overlap.h"

#include <algorithm>

namespace normc {

static constexpr int64_t trialLength = 1 << 21;

void BoundCall::bindPointers() {
  const Declaration &function = kernel.declaration;
  if (call.result_count)
    refuseArgument(function.name +
                   " is a pointer-level kernel, so it takes no 'out'");
  hasWork = std::count(call.grid, call.grid + call.grid_rank, 0) == 0;
  if (pickedParameter)
    types[*pickedParameter] = {.constant = pickLength(*pickedParameter)};
  instance = &kernel.getInstance(getTypes());

  bool wantsAlignment = !place->isCpu;
  // Offsets count elements, so no greater multiple can widen an access.
  int64_t usefulDivisor = 1;
  for (const View &view : views)
    if (wantsAlignment)
      usefulDivisor =
          std::max(usefulDivisor, maxAlignment / view.elementBytes());

  size_t parameter = 0;
  for (size_t i = 0; i < operands.size(); ++i) {
    const Operand &operand = operands[i];
    const ArgumentRole &role = instance->typing.roles[i];
    while (types[parameter].kind == ArgumentType::Known)
      ++parameter;
    bool specialises = function.parameters[parameter++].isSpecialised;
    auto value = static_cast<int64_t>(operand.bits);
    Slot slot{Slot::Number, static_cast<int32_t>(i)};
    if (operand.tensor)
      parameters.add({role.isStored ? Slot::Written : Slot::Read, slot.operand},
                     {specialises && wantsAlignment
                          ? alignmentOf(operand.tensor->address)
                          : 1});
    else if (!specialises)
      parameters.add(slot);
    else if ((role.isStride && value == 1) ||
             (role.isWidth &&
              (purpose == Purpose::Inspect || instance->specialises(value))))
      parameters.add(slot, {.value = value});
    else
      parameters.add(
          slot,
          {role.isOffset ? std::min(alignmentOf(value), usefulDivisor) : 1});
  }
  findAliases();

  for (size_t i = 0; i < call.arg_count; ++i)
    if (call.args[i].kind == NORMC_VALUE_CONST_TENSOR && isStored(i))
      refuseArgument("'" + function.parameters[i].name +
                     "' is read-only, but " + function.name + " stores to it");
}

std::array<int64_t, 3> BoundCall::checkGrid() const {
  std::array<int64_t, 3> grid{1, 1, 1};
  if (purpose == Purpose::Inspect && !call.grid_rank)
    return grid;
  if (call.grid_rank < 1 || call.grid_rank > grid.size())
    refuseArgument(kernel.declaration.name +
                   " is a pointer-level kernel, so it needs a grid of one to "
                   "three axes");
  int64_t total = 1;
  for (size_t axis = 0; axis < call.grid_rank; ++axis) {
    grid[axis] = call.grid[axis];
    if (grid[axis] < 0)
      refuseArgument("the grid cannot have " + std::to_string(grid[axis]) +
                     " programs on axis " + std::to_string(axis));
    if (__builtin_mul_overflow(total, grid[axis], &total))
      refuseArgument("the grid has more than 2**63 programs in all");
  }
  return grid;
}

/// Types the kernel with a trial length, to see which argument ends the tiles
/// of that length. It is a power of two, as Triton's kernels expect.
int64_t BoundCall::pickLength(size_t parameter) {
  types[parameter] = {.constant = trialLength, .isTrial = true};
  std::optional<int64_t> width;
  const std::vector<ArgumentRole> &roles =
      kernel.getInstance(getTypes()).typing.roles;
  for (size_t i = 0; i < operands.size(); ++i)
    if (roles[i].boundedLength == trialLength)
      width =
          std::max(width.value_or(1), static_cast<int64_t>(operands[i].bits));
  const std::string &name = kernel.declaration.parameters[parameter].name;
  if (!width)
    refuseArgument(
        kernel.declaration.text + " is missing the argument '" + name +
        "'; the runtime picks it only if every access is masked with "
        "`nl.arange(0, " +
        name + ") < n`, where n is an int argument");
  return ceilPowerOfTwo(std::min(*width, 2 * maxTileElements));
}

std::vector<ArgumentType> BoundCall::getTrialTypes() const {
  if (!pickedParameter)
    return {};
  std::vector<ArgumentType> trial(types.begin(), types.end());
  trial[*pickedParameter] = {.constant = trialLength, .isTrial = true};
  return trial;
}

/// A kernel may touch anything between a tensor's first and last byte.
void BoundCall::findAliases() {
  auto &assumptions = parameters.assumptions;
  for (Slot written : parameters.layout) {
    if (written.kind != Slot::Written)
      continue;
    for (Slot other : parameters.layout) {
      int32_t i = written.operand, j = other.operand;
      const View *a = operands[i].tensor, *b = operands[j].tensor;
      if (!b || i == j || !rangesOverlap(*a, *b))
        continue;
      // Overlaps are rare, so one group for all of them loses little.
      assumptions[i].aliasGroup = assumptions[j].aliasGroup = 0;
      if (a->address == b->address && a->dtype == b->dtype)
        assumptions[std::max(i, j)].sameAs = std::min(i, j);
    }
  }
}

bool BoundCall::isStored(size_t parameter) const {
  size_t operand = std::count_if(types.data(), types.data() + parameter,
                                 [](const ArgumentType &type) {
                                   return type.kind != ArgumentType::Known;
                                 });
  if (types[parameter].kind == ArgumentType::Array)
    return std::ranges::count(instance->typing.updated, operand);
  return types[parameter].kind == ArgumentType::Pointer &&
         instance->typing.roles[operand].isStored;
}

std::optional<std::pair<std::string_view, int64_t>>
BoundCall::getPickedLength() const {
  if (!pickedParameter)
    return std::nullopt;
  return {{kernel.declaration.parameters[*pickedParameter].name,
           std::get<int64_t>(types[*pickedParameter].constant)}};
}

} // namespace normc
