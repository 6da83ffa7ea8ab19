"""Checks a contender's results against float64, so that no wrong answer is timed."""

import torch

from .operations.common import Inputs, Operation, Outputs, as_tuple

# For an element, relative to its size. The 16-bit types allow for three roundings, as many as a
# gated norm has in eager PyTorch. Liger has two.
TOLERANCES = {
    torch.bfloat16: 1.2e-2,
    torch.float16: 1.5e-3,
    torch.float32: 2e-5,
    torch.float64: 1e-11,
}
# A gradient is a sum of terms that cancel, so its error is taken relative to the largest element
# of its row. It also inherits the roundings of the forward pass.
GRADIENT_SLACK = 2


class WrongResultError(Exception):
    pass


class Reference:
    """What an op gives in float64 for one input set. It is computed once for all contenders."""

    def __init__(self, operation: Operation, inputs: Inputs) -> None:
        self._operation = operation
        self._dtype = inputs[0].dtype
        self._expected = as_tuple(operation.formula(*(tensor.double() for tensor in inputs)))

    def check(self, outputs: Outputs) -> None:
        """Raises WrongResultError unless every result, and every gradient after them, is right."""
        results, dtype = self._operation.outputs, self._dtype
        pairs = zip(as_tuple(outputs), self._expected, strict=True)
        for index, (actual, expected) in enumerate(pairs):
            if index < results:
                name, size, tolerance = f"result {index}", expected.abs(), TOLERANCES[dtype]
            else:
                name = f"the gradient of input {index - results}"
                size = expected.abs().amax(-1, keepdim=True)
                tolerance = GRADIENT_SLACK * TOLERANCES[dtype]
            if actual.shape != expected.shape or actual.dtype != dtype:
                raise WrongResultError(
                    f"{name} is {actual.dtype} {list(actual.shape)}, "
                    f"not {dtype} {list(expected.shape)}"
                )
            size.clamp_(min=self._operation.small)
            error = (actual - expected).abs_().div_(size).max().item()
            if not error <= tolerance:  # so that NaN fails
                raise WrongResultError(
                    f"{name} has a relative error of {error:.3g}, over {tolerance:g}"
                )
