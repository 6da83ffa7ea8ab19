// Derivatives.

#include "runtime/Api/Handles.h"
#include "runtime/Launch/Tape.h"

using namespace normc;

normc_error *normc_differentiate(normc_kernel *kernel, const normc_call *call,
                                 const uint8_t *wanted,
                                 const normc_derivative **derivative) {
  return guard([&] {
    const normc_derivative *&result = required(derivative, "derivative");
    result = reinterpret_cast<const normc_derivative *>(&Derivative::find(
        {fromHandle(kernel), checkCall(call), Purpose::Describe}, wanted));
  });
}

/// Stands for a null handle where there is no error to return.
static const DerivativeFacts &factsOf(const normc_derivative *derivative) {
  static const DerivativeFacts nothing;
  return derivative ? fromHandle(derivative) : nothing;
}

size_t normc_derivative_result_count(const normc_derivative *derivative) {
  return factsOf(derivative).ownResults;
}

size_t normc_derivative_saved_count(const normc_derivative *derivative) {
  return factsOf(derivative).results.size() - factsOf(derivative).ownResults;
}

int normc_derivative_reads_argument(const normc_derivative *derivative,
                                    size_t index) {
  const std::vector<uint8_t> &flags = factsOf(derivative).savesParameter;
  return index < flags.size() && flags[index];
}

int normc_derivative_reads_result(const normc_derivative *derivative,
                                  size_t index) {
  const std::vector<uint8_t> &flags = factsOf(derivative).savesResult;
  return index < flags.size() && flags[index];
}

size_t normc_derivative_same_gradient(const normc_derivative *derivative,
                                      size_t index) {
  return factsOf(derivative).firstEqual(index);
}

normc_error *normc_launch_forward(const normc_derivative *derivative,
                                  const normc_call *call) {
  return guard([&] { fromHandle(derivative).launchForward(checkCall(call)); });
}

normc_error *normc_launch_backward(const normc_derivative *derivative,
                                   const normc_call *call,
                                   const DLTensor *const *incoming,
                                   const DLTensor *const *outgoing) {
  return guard([&] {
    const Derivative &parts = fromHandle(derivative);
    std::span args(checkCall(call).args, call->arg_count);
    std::span results(call->results, call->result_count);
    SmallList<const DLTensor *> kept, gradients(parts.types.size());
    for (size_t i = 0; i < parts.types.size(); ++i) {
      if (parts.types[i].isTensor() &&
          (i >= args.size() || !holdsTensor(args[i])))
        refuseArgument("'" + parts.forward->declaration.parameters[i].name +
                       "' was a tensor in the forward, and the backward needs "
                       "at least its shape");
      if (parts.savesParameter[i])
        kept.push_back(args[i].as.tensor);
      if (i < args.size())
        gradients[i] = (&required(outgoing, "outgoing"))[i];
    }
    for (size_t i = 0; i < parts.results.size(); ++i)
      if (parts.savesResult[i])
        kept.push_back(i < results.size() ? results[i] : nullptr);
    Tape tape(parts, {*parts.forward, *call, Purpose::Describe});
    BackwardCall(tape, kept.data(), &required(incoming, "incoming"),
                 gradients.data(), *call)
        .launch();
  });
}
