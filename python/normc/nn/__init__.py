"""The norms as PyTorch modules. Unlike the rest of the package, this imports PyTorch."""

import functools
import inspect
import numbers
from collections.abc import Callable, Iterable, Mapping
from typing import Any

import torch

from normc import ops
from normc._core import _interop, _library, _migrations, _operands, publish
from normc._core._errors import ArgumentError
from normc._core._schedule import Schedule
from normc._patch._swap import rebuild_patched as rebuild_patched
from normc.nn._channels import (
    BatchNorm1d,
    BatchNorm2d,
    BatchNorm3d,
    GroupNorm,
    InstanceNorm1d,
    InstanceNorm2d,
    InstanceNorm3d,
)
from normc.ops import _gated
from normc.ops._axes import launch_norm

__all__ = [
    "BatchNorm1d",
    "BatchNorm2d",
    "BatchNorm3d",
    "GroupNorm",
    "InstanceNorm1d",
    "InstanceNorm2d",
    "InstanceNorm3d",
    "LayerNorm",
    "RMSNorm",
    "RMSNormGated",
    "SimpleRMSNorm",
]


_HOOKS = ("_backward_hooks", "_post_accumulate_grad_hooks")
_STAGES = ("forward", "backward", "inference")


def _checked(name: str, init: Callable[..., None]) -> Callable[..., None]:
    """Lists the parameters when a call does not fit them: they are not those of `torch.nn`."""
    signature = inspect.signature(init)
    _, first, *keywords = signature.parameters

    @functools.wraps(init)
    def checked(*args: Any, **kwargs: Any) -> None:
        try:
            signature.bind(*args, **kwargs)
        except TypeError as error:
            raise ArgumentError(
                f"{name}() takes {first}, and by keyword {', '.join(keywords)}: {error}"
            ) from None
        init(*args, **kwargs)

    return checked


class SimpleRMSNorm(torch.nn.Module):
    """`ops.simple_rms_norm` over the last axis. It has no parameters, and only records `dim`."""

    def __init__(self, dim: int, eps: float | None = None) -> None:
        super().__init__()
        self.dim = dim
        self.eps = eps

    @property
    def eps(self) -> float:
        """If none was given, float16 input takes 1.6e-5 instead."""
        return 1e-6 if self.given_eps is None else self.given_eps

    @eps.setter
    def eps(self, eps: float | None) -> None:
        self.given_eps = None if eps is None else _operands.as_eps(eps)

    def __setstate__(self, state: dict[str, Any]) -> None:
        super().__setstate__(_migrations.upgrade_state("SimpleRMSNorm", state))  # type: ignore[no-untyped-call]

    def forward(self, x: torch.Tensor) -> Any:
        return ops.simple_rms_norm(_dequantised(x), self.given_eps)

    def extra_repr(self) -> str:
        return f"{self.dim}, eps={self.eps}"


class _WeightedNorm(torch.nn.Module):
    """The parameters and the launch options of the norms that have a weight."""

    _HAS_BIAS = False
    bias: torch.nn.Parameter | None

    def __init_subclass__(cls, **options: Any) -> None:
        super().__init_subclass__(**options)
        if cls.__module__ == __name__:
            cls.__init__ = _checked(cls.__name__, cls.__init__)  # type: ignore[method-assign]

    def __init__(
        self,
        normalized_shape: int | Iterable[int],
        *,
        eps: float = 1e-5,
        device: torch.device | str | int | None = None,
        dtype: torch.dtype | None = None,
        zero_centered_gamma: bool = False,
        sm_margin: int | Mapping[str, int] = 0,
    ) -> None:
        """
        Args:
            normalized_shape: The trailing axes of the input, which are normalised together.
            eps: Added under the square root.
            device: Where the parameters go. On "meta" they wait for `to_empty` and
                `reset_parameters`, or else for the first input, whose device they take.
            dtype: That of the parameters.
            zero_centered_gamma: Scales by `1 + weight`, and starts the weight at zero.
            sm_margin: How many of a GPU's SMs to leave to other kernels. A dict gives a number
                for any of "forward", "backward" and "inference".
        """
        super().__init__()
        self.normalized_shape = _as_shape(normalized_shape)
        self.eps = _operands.as_eps(eps)
        self.zero_centered_gamma = _operands.as_flag(zero_centered_gamma, "zero_centered_gamma")
        self.schedules = _as_schedules(sm_margin)
        if dtype is not None and not isinstance(dtype, torch.dtype):
            raise ArgumentError(f"'dtype' must be a torch.dtype, not {dtype!r}")
        empty = torch.empty(self.normalized_shape, device=device, dtype=dtype)
        self.weight = torch.nn.Parameter(empty)
        if self._HAS_BIAS:
            self.bias = torch.nn.Parameter(torch.empty_like(empty))
        if not empty.is_meta:
            self.reset_parameters()

    def __setstate__(self, state: dict[str, Any]) -> None:
        super().__setstate__(_migrations.upgrade_state("WeightedNorm", state))  # type: ignore[no-untyped-call]

    def reset_parameters(self) -> None:
        """Makes the scale 1 and any bias 0, in place. A meta one moves to the default device."""
        for name, parameter in self.named_parameters(recurse=False):
            if parameter.is_meta and not _interop.is_dtensor(parameter):
                _materialise(parameter, self._initial_value(name), torch.get_default_device())
            else:
                torch.nn.init.constant_(parameter, self._initial_value(name))

    def extra_repr(self) -> str:
        text = f"{self.normalized_shape}, eps={self.eps}"
        if self.zero_centered_gamma:
            text += ", zero_centered_gamma=True"
        margins = {stage: getattr(self.schedules.get(stage), "sm_margin", 0) for stage in _STAGES}
        return f"{text}, sm_margin={margins}" if self.schedules else text

    def _initial_value(self, name: str) -> float:
        return 1.0 if name == "weight" and not self.zero_centered_gamma else 0.0

    def _operand(self, name: str, x: Any) -> Any:
        """Returns a parameter, ready for a launch beside `x`."""
        parameter = getattr(self, name)
        deferred = isinstance(parameter, torch.nn.Parameter) and parameter.is_meta
        if deferred and isinstance(x, torch.Tensor) and not x.is_meta:
            if (is_sharded := _interop.is_dtensor(parameter)) or torch.compiler.is_compiling():
                state = "a DTensor" if is_sharded else "traced"
                raise ArgumentError(
                    f"'{name}' is {state} on the meta device; call to_empty() and "
                    "reset_parameters() first"
                )
            _materialise(parameter, self._initial_value(name), x.device)
        return _dequantised(parameter)

    def _launch_options(self, x: Any, *others: object) -> dict[str, Any]:
        """Returns the keywords that autocast and `sm_margin` add to a launch: usually none."""
        if not isinstance(x, torch.Tensor):
            raise ArgumentError(f"'x' must be a PyTorch tensor, not {type(x).__name__}")
        options: dict[str, Any] = {}
        device = "cuda" if x.is_cuda else "cpu"
        if torch.is_autocast_enabled(device) and x.dtype != torch.float64:
            options["dtype"] = torch.get_autocast_dtype(device)
        if self.schedules:
            training = _operands.need_gradient(x, *others)
            if (stage := "forward" if training else "inference") in self.schedules:
                options["schedule"] = self.schedules[stage]
            if training and "backward" in self.schedules:
                options["_backward_schedule"] = self.schedules["backward"]
        return options


class RMSNorm(_WeightedNorm):
    """`ops.rms_norm` with a learnt weight. Its state dict is that of `torch.nn.RMSNorm`.

    The result has the dtype of the input, or under autocast the autocast dtype.
    """

    def forward(self, x: torch.Tensor) -> Any:
        x = _dequantised(x)
        weight, centred = self._operand("weight", x), self.zero_centered_gamma
        options = self._launch_options(x, weight)
        if not options:  # The operator spends less time on the host.
            return ops.rms_norm(x, weight, self.eps, zero_centered=centred)
        return launch_norm(
            _library.RMS_NORM, x, {}, {"weight": weight}, self.eps, zero_centered=centred, **options
        )


class LayerNorm(_WeightedNorm):
    """`ops.layer_norm` with a learnt weight and bias. Its state dict is `torch.nn.LayerNorm`'s.

    The result has the dtype of the input, or under autocast the autocast dtype.
    """

    _HAS_BIAS = True

    def forward(self, x: torch.Tensor) -> Any:
        x = _dequantised(x)
        parameters = {"weight": self._operand("weight", x), "bias": self._operand("bias", x)}
        return launch_norm(
            _library.LAYER_NORM,
            x,
            {},
            parameters,
            self.eps,
            zero_centered=self.zero_centered_gamma,
            **self._launch_options(x, *parameters.values()),
        )


class RMSNormGated(_WeightedNorm):
    """`ops.rms_norm_gated` with a learnt weight and no bias.

    It takes the arguments of `RMSNorm`, and `activation`. The result has the dtype of the input,
    or under autocast the autocast dtype. Autocast leaves the sum that `prenorm` returns alone.
    """

    def __init__(
        self,
        normalized_shape: int | Iterable[int],
        *,
        eps: float = 1e-5,
        device: torch.device | str | int | None = None,
        dtype: torch.dtype | None = None,
        zero_centered_gamma: bool = False,
        sm_margin: int | Mapping[str, int] = 0,
        activation: str = "swish",
    ) -> None:
        _gated.check_activation(activation)
        super().__init__(
            normalized_shape,
            eps=eps,
            device=device,
            dtype=dtype,
            zero_centered_gamma=zero_centered_gamma,
            sm_margin=sm_margin,
        )
        self.activation = activation

    def forward(
        self,
        x: torch.Tensor,
        g: torch.Tensor,
        residual: torch.Tensor | None = None,
        prenorm: bool = False,
        residual_in_fp32: bool = False,
    ) -> Any:
        x, g, residual = _dequantised(x), _dequantised(g), _dequantised(residual)
        weight = self._operand("weight", x)
        return _gated.launch_gated(
            _library.RMS_NORM_GATED,
            x,
            g,
            weight,
            None,
            self.activation,
            residual,
            prenorm,
            residual_in_fp32,
            self.eps,
            zero_centered=self.zero_centered_gamma,
            **self._launch_options(x, g, weight, residual),
        )

    def extra_repr(self) -> str:
        return f"{super().extra_repr()}, activation={self.activation!r}"


def _is_count(value: Any) -> bool:
    return isinstance(value, numbers.Integral) and not isinstance(value, bool) and int(value) >= 0


def _as_shape(given: int | Iterable[int]) -> tuple[int, ...]:
    shape = tuple(given) if isinstance(given, Iterable) else (given,)
    if not shape or not all(map(_is_count, shape)):
        raise ArgumentError(f"'normalized_shape' must be one or more extents, not {given!r}")
    return tuple(map(int, shape))


def _as_schedules(given: int | Mapping[str, int]) -> dict[str, Schedule]:
    margins = given if isinstance(given, Mapping) else dict.fromkeys(_STAGES, given)
    for stage, margin in margins.items():
        if stage not in _STAGES:
            known = ", ".join(map(repr, _STAGES))
            raise ArgumentError(f"'sm_margin' has no stage {stage!r}; the known ones are {known}")
        if not _is_count(margin):
            raise ArgumentError(f"'sm_margin' must be an integer of at least 0, not {margin!r}")
    return {stage: Schedule(sm_margin=int(margin)) for stage, margin in margins.items() if margin}


def _dequantised(value: Any) -> Any:
    """Returns plain floats for what is quantised, and anything else as it is."""
    if isinstance(value, torch.Tensor):
        # Every tensor has the method, and the inherited one would copy bfloat16 to float32.
        if value.is_quantized or type(value).dequantize is not torch.Tensor.dequantize:
            return value.dequantize()
        return value.float() if value.itemsize == 1 and value.is_floating_point() else value
    return value.dequantize() if hasattr(value, "dequantize") else value


def _materialise(parameter: torch.nn.Parameter, value: float, device: torch.device) -> None:
    """Gives memory to a meta parameter. It stays the same object, which an optimiser may hold."""
    # A parameter made in inference mode could never be trained.
    with torch.inference_mode(False):
        data = torch.full(parameter.shape, value, dtype=parameter.dtype, device=device)
        filled = torch.nn.Parameter(data, parameter.requires_grad)
    vars(filled).update(vars(parameter))
    hooks = {name: getattr(parameter, name) for name in _HOOKS}
    torch.utils.swap_tensors(parameter, filled)  # type: ignore[no-untyped-call]
    # Setting these registers them with the new tensor.
    for name, registered in hooks.items():
        if registered is not None:
            setattr(parameter, name, registered)


publish(globals())
