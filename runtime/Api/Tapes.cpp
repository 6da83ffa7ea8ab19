// Tapes.

#include "normc/tooling.h"
#include "runtime/Api/Handles.h"
#include "runtime/Launch/Tape.h"

using namespace normc;

struct normc_tape : Tape {
  using Tape::Tape;
};

normc_error *normc_tape_record(normc_kernel *kernel, const normc_call *call,
                               const uint8_t *wanted, normc_tape **tape) {
  return guard([&] {
    normc_tape *&result = required(tape, "tape");
    const Derivative &derivative = Derivative::find(
        {fromHandle(kernel), checkCall(call), Purpose::Describe}, wanted);
    std::unique_ptr<normc_tape> made;
    derivative.launchForward(*call, [&](const BoundCall &bound) {
      made = std::make_unique<normc_tape>(derivative, bound);
      made->keep(bound.getResults());
    });
    result = made.release();
  });
}

normc_error *normc_tape_describe(normc_kernel *kernel, const normc_call *call,
                                 const uint8_t *wanted, normc_tape **tape) {
  return guard([&] {
    normc_tape *&result = required(tape, "tape");
    const Derivative &derivative = Derivative::find(
        {fromHandle(kernel), checkCall(call), Purpose::Describe}, wanted);
    result = std::make_unique<normc_tape>(
                 derivative,
                 BoundArguments(*derivative.forward, *call, Purpose::Describe))
                 .release();
  });
}

void normc_tape_free(normc_tape *tape) { delete tape; }

const normc_derivative *normc_tape_derivative(const normc_tape *tape) {
  return tape ? reinterpret_cast<const normc_derivative *>(&tape->derivative)
              : nullptr;
}

size_t normc_tape_gradient_count(const normc_tape *tape) {
  return tape ? tape->gradients.size() : 0;
}

size_t normc_tape_gradient_index(const normc_tape *tape, size_t argument) {
  return tape && argument < tape->arguments.size()
             ? tape->arguments[argument].gradient
             : SIZE_MAX;
}

normc_value normc_tape_argument(const normc_tape *tape, size_t index,
                                DLTensor *layout) {
  const Tape::Argument &argument = tape->arguments[index];
  if (!argument.view)
    return argument.value;
  *layout = argument.view->toDLPack();
  return {NORMC_VALUE_CONST_TENSOR, {.tensor = layout}};
}

int normc_tape_reaches(const normc_tape *tape, size_t result, size_t argument) {
  return !std::ranges::count(tape->arguments[argument].unrelated, result);
}

normc_error *normc_tape_backward(const normc_tape *tape,
                                 const DLTensor *const *kept,
                                 const DLTensor *const *incoming,
                                 const normc_call *call) {
  return guard([&] {
    size_t count = required(tape, "tape").gradients.size();
    if (checkCall(call).result_count && call->result_count != count)
      refuseArgument(
          "the backward has " + std::to_string(count) +
          " gradient(s), but was given " + std::to_string(call->result_count) +
          "; equal ones share a tensor, and `wanted` leaves others out");
    std::span given(&required(incoming, "incoming"),
                    tape->derivative.ownResults);
    auto first = std::ranges::find_if(given, std::identity());
    SmallList<const DLTensor *, 12> outgoing(tape->arguments.size());
    for (size_t i = 0; i < count && first != given.end(); ++i) {
      const View &operand = *tape->arguments[tape->gradients[i]].view;
      DLTensor like = operand.toDLPack();
      Extents strides = tape->findGradientStrides(operand);
      outgoing[tape->gradients[i]] =
          call->result_count && call->results[i]
              ? call->results[i]
              : &allocateResult(*call,
                                {i, count, 1,
                                 View::of(**first, "gradient").device,
                                 like.dtype, like.ndim, like.shape,
                                 strides.empty() ? nullptr : strides.data()},
                                "an outgoing gradient");
    }
    BackwardCall(*tape, kept, incoming, outgoing.data(), *call).launch();
  });
}
