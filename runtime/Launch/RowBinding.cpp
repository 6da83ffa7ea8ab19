// Calls of row functions.

#include "runtime/Launch/BoundCall.h"
#include "support/Arithmetic.h"

#include <utility>

namespace normc {

/// How errors refer to a result.
static std::string_view nameOfResult(size_t index, size_t count) {
  static constexpr std::array<std::string_view, 8> names{
      "out[0]", "out[1]", "out[2]", "out[3]",
      "out[4]", "out[5]", "out[6]", "out[7]"};
  return count > 1 && index < names.size() ? names[index]
                                           : std::string_view("out");
}

/// The tile length of a general variant. Only rows that a GPU holds in its
/// registers, as whole vectors, gain from the scheduler's finer classes.
static int64_t generalLength(int64_t width, bool hasVectors) {
  constexpr int64_t alwaysStreamed = 1 << 18;
  width = std::max<int64_t>(width, 1);
  return hasVectors && width < alwaysStreamed ? classOfLength(width)
                                              : ceilPowerOfTwo(width);
}

void BoundCall::bindRows() {
  const Declaration &function = kernel.declaration;
  instance = &kernel.getInstance(getTypes());
  const std::vector<ArgumentType> &expected = instance->typing.results;
  if (call.result_count && call.result_count != expected.size())
    refuseArgument(function.name + " has " + std::to_string(expected.size()) +
                   " result(s), but 'out' has " +
                   std::to_string(call.result_count));
  Signature::Memory given = function.returnsGradients
                                ? Signature::Memory::Gradient
                                : Signature::Memory::Given;
  Signature::Memory allocated = purpose == Purpose::Launch
                                    ? Signature::Memory::Given
                                    : Signature::Memory::Described;
  results.reserve(expected.size());
  for (size_t i = 0; i < expected.size(); ++i) {
    const ArgumentType &type = expected[i];
    bool isGiven = call.result_count && call.results[i];
    requireSameDevice(views.front(),
                      results.emplace_back(makeResult(i, isGiven)));
    signature.addResult(results.back(), type, isGiven ? given : allocated);
    hasWork |= !results.back().isEmpty();
  }

  bool isGpu = !place->isCpu;
  bool hasMargin =
      isGpu && call.schedule && Schedule::parse(call.schedule).margin;
  signature.arrange(hasMargin);

  int64_t width = broadcast.width;
  Signature::WidthPolicy &policy = signature.policy;
  policy = {purpose == Purpose::Inspect
                ? width > 0
                : hasWork && instance->specialises(width),
            isGpu};
  // A period rounds the number of blocks, which could take up the margin.
  if (isGpu && !hasMargin)
    policy.period = signature.findPeriod();
  signature.listParameters(parameters);
  const Assumption &ofWidth = parameters.assumptions.back();
  length = policy.isConstant
               ? width
               : generalLength(width, policy.period > 1 || ofWidth.divisor > 1);
}

std::string_view BoundCall::describeAlignment() const {
  const Signature::WidthPolicy &policy = signature.policy;
  if (!policy.isConstant)
    return {};
  if (policy.period > 1)
    return "peeled";
  return !policy.wantsAlignment || signature.isAligned() ? "aligned"
                                                         : "unaligned";
}

bool BoundCall::forgoPeeling() {
  if (std::exchange(signature.policy.period, 1) == 1)
    return false;
  parameters = {};
  signature.listParameters(parameters);
  return true;
}

View BoundCall::makeResult(size_t index, bool isGiven) {
  const Typing &typed = instance->typing;
  std::string_view name = kernel.declaration.returnsGradients
                              ? "an outgoing gradient"
                              : nameOfResult(index, typed.results.size());
  if (isGiven)
    return makeView(*call.results[index], name);

  const ArgumentType &type = typed.results[index];
  Extents shape = broadcast.shapeOf(type);
  auto ndim = static_cast<int32_t>(shape.size());
  if (purpose == Purpose::Inspect) {
    standIns.push_back(nullptr);
    return View::standIn(
        {nullptr, device, ndim, toDLPack(type.dtype), shape.data()}, name,
        standIns.size() - 1);
  }
  return makeView(
      allocateResult(call,
                     {index, typed.results.size(), typed.returnsTuple, device,
                      toDLPack(type.dtype), ndim, shape.data()},
                     name),
      name);
}

} // namespace normc
