// Calls of row functions.

#include "runtime/Launch/BoundCall.h"
#include "runtime/Launch/Overlap.h"
#include "support/Arithmetic.h"

#include <utility>

namespace normc {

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
  checkResultCount(expected.size());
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
    Extents shape = broadcast.shapeOf(type);
    requireSameDevice(views.front(),
                      results.emplace_back(makeResult(
                          i, expected.size(), type.dtype, shape, nullptr)));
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
  planned = isGpu && hasWork && policy.isConstant && signature.isTransposed() &&
            instance->plansTransposed(*this) && addResultOperands();
}

/// As for a tensor function, whose results may each be only one of its inputs.
/// The signature has refused any other overlap.
bool BoundCall::addResultOperands() {
  size_t inputs = operands.size();
  for (const View &result : results) {
    int64_t twin = -1;
    for (size_t i = 0; i < inputs; ++i) {
      const View *input = operands[i].tensor;
      if (!input || !rangesOverlap(result, *input) ||
          !mayOverlap(result, *input))
        continue;
      if (twin >= 0 || input->shape != result.shape) {
        operands.resize(inputs);
        return false;
      }
      twin = static_cast<int64_t>(i);
    }
    operands.push_back({&result, static_cast<uint64_t>(twin)});
  }
  return true;
}

std::string_view BoundCall::describeAlignment() const {
  const Signature::WidthPolicy &policy = signature.policy;
  if (!policy.isConstant)
    return {};
  if (policy.wantsAlignment && signature.isTransposed())
    return "transposed";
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

} // namespace normc
