// Tells when PyTorch is tracking a call, and enters the call in its graph.

#ifndef NORMC_PYTHON_NATIVE_AUTOGRAD_H
#define NORMC_PYTHON_NATIVE_AUTOGRAD_H

#include "python/native/Definition.h"
#include "python/native/Tensor.h"

#include <memory_resource>

namespace normc::python {

bool requiresGrad(const Tensor &tensor);

/// Whether forward mode or a transform of `torch.func` has to see a call on
/// these tensors.
bool areTransformed(std::span<const Tensor> tensors);
/// Whether one is a meta tensor, or a batch of `vmap`. It takes long.
bool lackMemory(std::span<const Tensor> tensors);

/// Throws if a tensor has a forward-mode tangent, which a launch would drop.
void refuseTangents(nb::handle kernelName, std::span<const Tensor> tensors);

/// Tells autograd that `tensor` has been overwritten, in case it has saved it.
void markWritten(const Tensor &tensor);

/// Launches the forward of the derivative, and returns the function's results
/// with a `grad_fn`. `backwardSchedule` is a schedule's text, or null.
nb::object launchRecorded(const Definition &definition, const normc_call &call,
                          std::span<const Tensor> inputs, bool isObserved,
                          nb::object backwardSchedule,
                          std::pmr::memory_resource &memory);

} // namespace normc::python

#endif // NORMC_PYTHON_NATIVE_AUTOGRAD_H
