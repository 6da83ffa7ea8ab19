#include "python/native/Autograd.h"

#include "python/native/Backward.h"
#include "python/native/Errors.h"
#include "python/native/Launch.h"

#include <algorithm>
#include <utility>

namespace normc::python {

bool requiresGrad(const Tensor &tensor) {
  return tensor.isTorch() &&
         nb::getattr(tensor.getObject(), getNames().requiresGrad).is(Py_True);
}

static bool isInForwardMode() {
  const Torch &torch = getTorch();
  return nb::cast<int>(torch.forwardMode.attr(torch.currentLevel)) >= 0;
}

static nb::list listTorchTensors(std::span<const Tensor> tensors) {
  nb::list objects;
  for (const Tensor &tensor : tensors)
    if (tensor.isTorch())
      objects.append(tensor.getObject());
  return objects;
}

bool areTransformed(std::span<const Tensor> tensors) {
  return std::ranges::any_of(tensors, &Tensor::isTorch) &&
         (getTorch().isTransforming().is(Py_True) || isInForwardMode()) &&
         getTorch()
             .glue.attr("are_transformed")(listTorchTensors(tensors))
             .is(Py_True);
}

bool lackMemory(std::span<const Tensor> tensors) {
  return std::ranges::any_of(tensors, &Tensor::isTorch) &&
         getTorch()
             .glue.attr("lack_memory")(listTorchTensors(tensors))
             .is(Py_True);
}

void refuseTangents(nb::handle kernelName, std::span<const Tensor> tensors) {
  if (std::ranges::any_of(tensors, &Tensor::isTorch) && isInForwardMode())
    getTorch().glue.attr("refuse_tangents")(kernelName,
                                            listTorchTensors(tensors));
}

void markWritten(const Tensor &tensor) {
  if (tensor.isTorch())
    getTorch().incrementVersions(nb::make_tuple(tensor.getObject()));
}

/// What `_autograd.RowFunction.forward` takes as `launched`.
static nb::tuple describeLaunch(const Backward &backward,
                                std::span<const Tensor> inputs,
                                std::span<const Tensor> results) {
  nb::list all, notFloating;
  for (const Tensor &result : results) {
    all.append(result.getObject());
    if (!isFloating(result.getView()))
      notFloating.append(result.getObject());
  }
  nb::tuple objects(all);
  return nb::make_tuple(objects, backward.selectSaved(inputs, objects),
                        nb::tuple(notFloating));
}

nb::object launchRecorded(const Definition &definition, const normc_call &call,
                          std::span<const Tensor> inputs, bool isObserved,
                          nb::object backwardSchedule,
                          std::pmr::memory_resource &memory) {
  // Two places stay free for what `record` takes before the tracked tensors.
  std::pmr::vector<PyObject *> operands(2, &memory);
  std::pmr::vector<uint8_t> wanted(call.arg_count, &memory);
  auto input = inputs.begin();
  for (size_t i = 0; i < call.arg_count; ++i) {
    if (!holdsTensor(call.args[i]))
      continue;
    if (requiresGrad(*input)) {
      wanted[i] = 1;
      operands.push_back(input->getObject().ptr());
    }
    ++input;
  }
  Results results({}, {}, inputs, isObserved, memory);
  normc_tape *tape = nullptr;
  launchAllocating(call, results, [&](const normc_call *whole) {
    return normc_tape_record(definition.getKernel(), whole, wanted.data(),
                             &tape);
  });
  Backward backward(tape, definition, call, inputs,
                    std::move(backwardSchedule));
  const normc_derivative *derivative = backward.getDerivative();
  issueWarnings();

  nb::tuple launched = describeLaunch(backward, inputs, results.getAllocated());
  nb::object pending = nb::cast(std::move(backward));
  operands[0] = pending.ptr();
  operands[1] = launched.ptr();
  nb::object recorded = own(PyObject_Vectorcall(
      getTorch().record.ptr(), operands.data(), operands.size(), nullptr));
  if (!normc_derivative_result_count(derivative))
    return nb::none();
  return own(normc_derivative_returns_tuple(derivative)
                 ? PyTuple_GetSlice(recorded.ptr(), 0,
                                    normc_derivative_result_count(derivative))
                 : PySequence_GetItem(recorded.ptr(), 0));
}

} // namespace normc::python
