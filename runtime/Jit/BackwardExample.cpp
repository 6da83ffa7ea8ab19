#include "runtime/Jit/BackwardExample.h"

#include <utility>

namespace normc {

const DLTensor *BackwardExample::describe(DType dtype, Extents shape) {
  auto rank = static_cast<int32_t>(shape.size());
  return &tensors.emplace_back(
      DLTensor{nullptr, {kDLCPU, 0}, rank, toDLPack(dtype), shape.data()});
}

BackwardExample::BackwardExample(const Derivative &derivative,
                                 const normc_call &forward, Options options)
    : tape(derivative,
           BoundArguments(*derivative.forward, forward, Purpose::Inspect)) {
  std::vector<const DLTensor *> kept, incoming, outgoing;
  for (const View &view : tape.kept)
    kept.push_back(&tensors.emplace_back(view.toDLPack()));
  bool isFirst = true;
  for (size_t i = 0; const ArgumentType &type : derivative.results) {
    auto describeResult = [&] {
      return describe(type.dtype, tape.broadcast.shapeOf(type));
    };
    if (derivative.savesResult[i++])
      kept.push_back(describeResult());
    bool comesIn = isFloat(type.dtype) &&
                   (std::exchange(isFirst, false) || options.allComeIn);
    incoming.push_back(comesIn ? describeResult() : nullptr);
  }
  for (const auto &[value, view, gradient] : tape.arguments) {
    size_t i = outgoing.size();
    outgoing.push_back(nullptr);
    if (!derivative.wanted[i] ||
        (tape.gradients[gradient] != i && !options.repeatsGradients))
      continue;
    bool isWidened = options.widensSums && view->elementBytes() == 2 &&
                     view->shape != tape.broadcast.shapeOf(derivative.types[i]);
    outgoing[i] =
        describe(isWidened ? DType::Float32 : view->dtype, view->shape);
  }
  backward = std::make_unique<BackwardCall>(tape, kept.data(), incoming.data(),
                                            outgoing.data(), forward);
}

} // namespace normc
