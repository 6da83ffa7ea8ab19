"""The modules that normalise trailing axes: RMS, layer and gated norms."""

import numbers
from collections.abc import Iterable, Mapping
from typing import Any

import torch
from torch.fx import Proxy

from normc import ops
from normc._core import _interop, _library, _migrations, _operands
from normc._core._errors import ArgumentError
from normc._core._schedule import Schedule
from normc._native import Kernel
from normc.nn._fx import record_call
from normc.nn._operands import dequantised, is_jagged, map_values, materialise
from normc.ops import _gated
from normc.ops._axes import Axes, launch_norm

_STAGES = ("forward", "backward", "inference")


class SimpleRMSNorm(torch.nn.Module):
    """An RMSNorm of the last axis, with no weight. It only records `dim`, and takes any width."""

    def __init__(self, dim: int, eps: float | None = None) -> None:
        super().__init__()
        self.dim = dim
        self.eps = eps

    @property
    def eps(self) -> float:
        """The `eps` that was given, or else 1e-6. For float16 input that default is 1.6e-5."""
        return 1e-6 if self.given_eps is None else self.given_eps

    @eps.setter
    def eps(self, eps: float | None) -> None:
        self.given_eps = None if eps is None else _operands.as_eps(eps)

    def __setstate__(self, state: dict[str, Any]) -> None:
        super().__setstate__(_migrations.upgrade_state("SimpleRMSNorm", state))  # type: ignore[no-untyped-call]

    def forward(self, x: torch.Tensor) -> Any:
        if isinstance(x, Proxy):
            return record_call(self, x)
        return ops.simple_rms_norm(dequantised(x), self.given_eps)

    def extra_repr(self) -> str:
        return f"{self.dim}, eps={self.eps}"


class _WeightedNorm(torch.nn.Module):
    """The parameters and the launch options. It comes before PyTorch's class among the bases."""

    normalized_shape: tuple[int, ...]
    eps: Any

    def __init__(
        self,
        normalized_shape: int | Iterable[int],
        eps: float | None,
        zero_centered_gamma: bool,
        sm_margin: int | Mapping[str, int],
        **options: Any,
    ) -> None:
        dtype = options["dtype"]
        if dtype is not None and not isinstance(dtype, torch.dtype):
            raise ArgumentError(f"'dtype' must be a torch.dtype, not {dtype!r}")
        shape, schedules = _as_shape(normalized_shape), _as_schedules(sm_margin)
        is_centred = _operands.as_flag(zero_centered_gamma, "zero_centered_gamma")
        super().__init__(shape, eps, **options)
        self.zero_centered_gamma, self.schedules = is_centred, schedules
        if not any(parameter.is_meta for parameter in self.parameters()):
            self.reset_parameters()

    def __setstate__(self, state: dict[str, Any]) -> None:
        super().__setstate__(_migrations.upgrade_state("WeightedNorm", state))  # type: ignore[no-untyped-call]

    def reset_parameters(self) -> None:
        """Makes the scale 1 and any bias 0, in place. A meta one moves to the default device."""
        if "schedules" not in vars(self):
            return  # PyTorch's constructor calls this, even for parameters that are to wait.
        for name, parameter in self.named_parameters(recurse=False):
            if parameter.is_meta and not _interop.is_dtensor(parameter):
                materialise(parameter, self._initial_value(name), torch.get_default_device())
            else:
                torch.nn.init.constant_(parameter, self._initial_value(name))

    def extra_repr(self) -> str:
        text = f"{self.normalized_shape}, eps={self.eps}"
        if not self.elementwise_affine:
            text += ", elementwise_affine=False"
        elif self._parameters.get("bias", True) is None:
            text += ", bias=False"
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
            materialise(parameter, self._initial_value(name), x.device)
        return dequantised(parameter)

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

    def _launch_bare(self, kernel: Kernel, x: Any, eps: float, options: dict[str, Any]) -> Any:
        """With no parameter to show the normalised axes, `normalized_shape` does."""
        axes = Axes(_operands.shape_of_floats(x, "x"), tuple(self.normalized_shape))
        if axes.shape[-len(axes.row_shape) :] != axes.row_shape:
            raise ArgumentError(
                f"'x' has shape {axes.shape}, which does not end in {axes.row_shape}"
            )
        y = launch_norm(kernel, axes.merge(x), {}, {}, eps, **options)
        return y if len(axes.row_shape) == 1 else axes.split(y)


class RMSNorm(_WeightedNorm, torch.nn.RMSNorm):
    """A `torch.nn.RMSNorm` that runs on normc. Its default `eps` is 1e-5, not PyTorch's None.

    The result has the dtype of the input, or under autocast the autocast dtype.
    """

    def __init__(
        self,
        normalized_shape: int | Iterable[int],
        eps: float | None = 1e-5,
        elementwise_affine: bool = True,
        device: torch.device | str | int | None = None,
        dtype: torch.dtype | None = None,
        *,
        zero_centered_gamma: bool = False,
        sm_margin: int | Mapping[str, int] = 0,
    ) -> None:
        """
        Args:
            normalized_shape: The trailing axes of the input, which are normalised together.
            eps: Added under the square root. None is the machine epsilon of the arithmetic.
            elementwise_affine: Whether it has parameters.
            device: Where the parameters go. On "meta" they wait for `to_empty` and
                `reset_parameters`, or else for the first input, whose device they take.
            dtype: The dtype of the parameters.
            zero_centered_gamma: Scales by `1 + weight`, and starts the weight at zero.
            sm_margin: How many of a GPU's SMs to leave to other kernels. A dict gives a number
                for any of "forward", "backward" and "inference".
        """
        super().__init__(
            normalized_shape,
            None if eps is None else _operands.as_eps(eps),
            zero_centered_gamma,
            sm_margin,
            elementwise_affine=elementwise_affine,
            device=device,
            dtype=dtype,
        )

    def forward(self, x: torch.Tensor) -> Any:
        if isinstance(x, Proxy):
            return record_call(self, x)
        if is_jagged(x):
            return map_values(self.forward, x, len(self.normalized_shape))
        x = dequantised(x)
        weight, centred, eps = self._operand("weight", x), self.zero_centered_gamma, self.eps
        options = self._launch_options(x, weight)
        if eps is None:
            eps = 2.0**-52 if x.dtype == torch.float64 else 2.0**-23
        if weight is None:
            return self._launch_bare(_library.RMS_NORM, x, eps, options)
        if not options:  # The operator spends less time on the host.
            return ops.rms_norm(x, weight, eps, zero_centered=centred)
        return launch_norm(
            _library.RMS_NORM, x, {}, {"weight": weight}, eps, zero_centered=centred, **options
        )


def _do_nothing(module: torch.nn.Module, args: tuple[Any, ...]) -> None:
    pass


class LayerNorm(_WeightedNorm, torch.nn.LayerNorm):
    """A `torch.nn.LayerNorm` that runs on normc. `RMSNorm` describes its extra keywords.

    The result has the dtype of the input, or under autocast the autocast dtype.
    """

    def __init__(
        self,
        normalized_shape: int | Iterable[int],
        eps: float = 1e-5,
        elementwise_affine: bool = True,
        bias: bool = True,
        device: torch.device | str | int | None = None,
        dtype: torch.dtype | None = None,
        *,
        zero_centered_gamma: bool = False,
        sm_margin: int | Mapping[str, int] = 0,
    ) -> None:
        super().__init__(
            normalized_shape,
            _operands.as_eps(eps),
            zero_centered_gamma,
            sm_margin,
            elementwise_affine=elementwise_affine,
            bias=bias,
            device=device,
            dtype=dtype,
        )
        self._insist_on_calls()

    def _insist_on_calls(self) -> None:
        """Unless it has a hook, `TransformerEncoderLayer` may use its weight as the scale."""
        if self.zero_centered_gamma:
            self.register_forward_pre_hook(_do_nothing)

    def __getstate__(self) -> dict[str, Any]:
        hooks = self._forward_pre_hooks
        others = type(hooks)((key, hook) for key, hook in hooks.items() if hook is not _do_nothing)
        return {**super().__getstate__(), "_forward_pre_hooks": others}  # type: ignore[no-untyped-call]

    def __setstate__(self, state: dict[str, Any]) -> None:
        super().__setstate__(state)
        self._insist_on_calls()

    def forward(self, input: Any = None, x: Any = None) -> Any:
        """Takes one tensor. PyTorch calls it `input`, and normc's other modules `x`."""
        if input is not None and x is not None:
            raise ArgumentError("LayerNorm takes one tensor, as 'input' or as 'x'")
        x = input if x is None else x
        if isinstance(x, Proxy):
            return record_call(self, x)
        if is_jagged(x):
            return map_values(self.forward, x, len(self.normalized_shape))
        x = dequantised(x)
        weight, bias = self._operand("weight", x), self._operand("bias", x)
        options = self._launch_options(x, weight, bias)
        if weight is None and bias is None:
            return self._launch_bare(_library.LAYER_NORM, x, self.eps, options)
        return launch_norm(
            _library.LAYER_NORM,
            x,
            {},
            {"weight": weight, "bias": bias},
            self.eps,
            zero_centered=self.zero_centered_gamma,
            **options,
        )


class RMSNormGated(_WeightedNorm, torch.nn.RMSNorm):
    """`ops.rms_norm_gated` with a learnt weight and no bias.

    It takes `activation` and the arguments of `RMSNorm`, but for `elementwise_affine`. The result
    has the dtype of the input, or under autocast the autocast dtype. Autocast leaves the sum that
    `prenorm` returns alone.
    """

    def __init__(
        self,
        normalized_shape: int | Iterable[int],
        eps: float = 1e-5,
        *,
        device: torch.device | str | int | None = None,
        dtype: torch.dtype | None = None,
        zero_centered_gamma: bool = False,
        sm_margin: int | Mapping[str, int] = 0,
        activation: str = "swish",
    ) -> None:
        _gated.check_activation(activation)
        super().__init__(
            normalized_shape,
            _operands.as_eps(eps),
            zero_centered_gamma,
            sm_margin,
            device=device,
            dtype=dtype,
        )
        self.activation = activation

    def forward(  # type: ignore[override]
        self,
        x: torch.Tensor,
        g: torch.Tensor,
        residual: torch.Tensor | None = None,
        prenorm: bool = False,
        residual_in_fp32: bool = False,
    ) -> Any:
        """Returns the norm of `x` times the activation of `g`. See `ops.rms_norm_gated`."""
        if isinstance(x, Proxy):
            return record_call(self, x, g, residual, prenorm, residual_in_fp32)
        x, g, residual = dequantised(x), dequantised(g), dequantised(residual)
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
