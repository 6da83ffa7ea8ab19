"""Finds the family of a module by running its class's forward beside each family's formula.

The forward runs on a stand-in with the module's settings and random parameters, on the CPU. So it
needs no values of the module, fires none of its hooks, and compiles no kernel.
"""

import dataclasses
import itertools
import math
from collections.abc import Callable, Iterator
from contextlib import ExitStack
from typing import Any

import torch
from torch import Tensor, bfloat16, float16, float32, float64
from torch.overrides import TorchFunctionMode

from normc._patch._families import EPS_RULES, FAMILIES, Form
from normc._patch._isolation import NoDraws, isolated
from normc._patch._layout import Layout, Unfit, eps_attributes

_BUILT_IN_EPS = (1e-5, 1e-6)
_ROW_SCALES = (1e-4, 3e-3, 0.1, 1.0, 30.0, 2000.0)
# A module that takes any width is tried at these in turn.
_WIDTHS = (256, 88)
# Enough for a share of differing elements to mean something.
_MIN_ELEMENTS = 2048
# Float32 arithmetic stays within this part of a row's largest value, and one rounding to 16 bits
# does not. The same order of roundings flips about 1 element in 2000, another order 1 in 4.
_FLOAT32_NOISE = 1e-5
_FLIPPED_SHARE = 0.02
_FLIP = 2.0**-5
# Narrow rows come to the same few values, so one tie may flip in many. This caps its count.
_MAX_REPEATS = 8


@dataclasses.dataclass(frozen=True)
class _Trial:
    """One call of the forward."""

    x: torch.dtype = float32
    weight: torch.dtype = float32
    gate: torch.dtype | None = None
    """None is the dtype of `x`."""
    leading: tuple[int, ...] | None = None
    """None is two axes, with enough rows for a share."""
    scale: float = 1.0
    training: bool = True
    eps: float | None = None
    autocast: str | None = None
    without_gate: bool = False
    gradients: bool = False
    may_refuse: bool = False
    """A forward may raise here, unless it wants its channels on another axis."""


_TRIALS = (
    _Trial(),
    _Trial(bfloat16, bfloat16),
    _Trial(float16, float16, may_refuse=True),
    _Trial(bfloat16, may_refuse=True),
    _Trial(float32, bfloat16, may_refuse=True),
    _Trial(float16, bfloat16, may_refuse=True),
    _Trial(bfloat16, bfloat16, float32, may_refuse=True),
    _Trial(float64, float64, leading=(2, 3), may_refuse=True),
    _Trial(autocast="cpu", leading=(2, 3)),
    _Trial(bfloat16, autocast="cpu", may_refuse=True),
    _Trial(bfloat16, bfloat16, autocast="cuda"),
    _Trial(bfloat16, bfloat16, training=False),
    _Trial(leading=(2, 3), scale=1e5),
    _Trial(leading=(2, 3), eps=0.0371),
    _Trial(leading=(), may_refuse=True),
    _Trial(leading=(7,), may_refuse=True),
    _Trial(leading=(1, 1), may_refuse=True),
    _Trial(leading=(2, 1, 3), may_refuse=True),
    _Trial(leading=(2, 1, 3, 2), may_refuse=True),
    _Trial(bfloat16, bfloat16, without_gate=True, may_refuse=True),
    _Trial(leading=(2, 3), gradients=True),
)


@dataclasses.dataclass(frozen=True)
class _Operands:
    x: Tensor
    gate: Tensor | None
    weight: Tensor | None
    bias: Tensor | None
    dy: Tensor

    def tensors(self) -> list[Tensor]:
        return [t for t in (self.x, self.gate, self.weight, self.bias) if t is not None]

    def with_gradients(self, y: Tensor) -> list[Tensor]:
        """Returns `y`, and then any gradients that the trial asks for."""
        if not self.x.requires_grad:
            return [y]
        gradients = torch.autograd.grad((y * self.dy).sum(), self.tensors(), materialize_grads=True)
        return [y.detach(), *gradients]


def probe(layout: Layout) -> Form | None:
    """Returns the form that the module has in every trial, if there is one.

    Raises `Unfit` for a forward that no kernel could stand for.
    """
    return isolated(lambda: _eliminate(layout))


def _eliminate(layout: Layout) -> Form | None:
    forms = list(_possible_forms(layout))
    generator = torch.Generator().manual_seed(0)
    for index, trial in enumerate(_TRIALS):
        if (trial.without_gate and not layout.gate_is_optional) or (
            trial.gate and not layout.gated
        ):
            continue
        shape = layout.shape or (_WIDTHS[index % len(_WIDTHS)],)
        operands = _draw(layout, trial, shape, generator)
        settings = dict(layout.settings)
        if trial.eps is not None:
            # Each gets a value of its own, which shows the one that the forward reads.
            names = eps_attributes(settings)
            settings |= {name: trial.eps * (n + 1) for n, name in enumerate(names)}
        if (actual := _observe(layout, settings, trial, operands)) is None:
            if not trial.may_refuse or (
                trial.leading and _observe(layout, settings, trial, _channels_first(operands))
            ):
                return None
            continue
        forms = [
            form
            for form in forms
            if _agree(actual, _expect(form, settings, trial, operands, len(shape)), trial)
        ]
        if not forms:
            return None
    return forms[0]


def _possible_forms(layout: Layout) -> Iterator[Form]:
    has_weight, has_bias = layout.has("weight"), layout.has("bias")
    shape = None if has_weight or has_bias else layout.shape
    sources: list[str | float] = [*eps_attributes(layout.settings), *_BUILT_IN_EPS]
    for name, family in FAMILIES.items():
        if (
            family.gated == layout.gated
            and (has_weight or not family.needs_weight)
            and (family.takes_bias or not has_bias)
            and (len(layout.shape or ()) > 1 or not family.per_head)
        ):
            sizes = [None, *(_group_sizes(layout) if family.in_groups else ())]
            rules = list(EPS_RULES) if name in ("rms", "torch rms", "llama") else ["wide"]
            for rule, size, eps in itertools.product(rules, sizes, sources):
                yield Form(name, eps, has_weight, has_bias, shape, size, rule)


def _group_sizes(layout: Layout) -> list[int]:
    """Any integer attribute may be the size of a group, or their number."""
    if layout.shape is None or len(layout.shape) != 1:
        return []
    (width,) = layout.shape
    integers = [n for n in layout.settings.values() if type(n) is int and n > 0]
    return sorted({size for n in integers if width % n == 0 for size in (n, width // n)} - {width})


def _draw(
    layout: Layout, trial: _Trial, shape: tuple[int, ...], generator: torch.Generator
) -> _Operands:
    def normal(*extents: int) -> Tensor:
        return torch.randn(extents, generator=generator, dtype=float32, device="cpu")

    def operand(values: Tensor, dtype: torch.dtype) -> Tensor:
        return values.to(dtype).requires_grad_(trial.gradients)

    def parameter(name: str) -> Tensor | None:
        return operand(normal(*shape) * trial.scale, trial.weight) if layout.has(name) else None

    width, leading = math.prod(shape), trial.leading
    if leading is None:
        leading = 3, max(2, math.ceil(_MIN_ELEMENTS / (3 * width)))
    # The offset tells a norm that centres from one that does not, and the outlier finds a clamp.
    rows = normal(math.prod(leading), width) + 0.5
    rows[-1, 0] = 20
    if not trial.gradients:
        for start, scale in enumerate(_ROW_SCALES):
            rows[start :: len(_ROW_SCALES)] *= scale * trial.scale
    x = operand(rows.view(*leading, *shape), trial.x)
    gate = None
    if layout.gated and not trial.without_gate:
        gate = operand(2 * normal(*x.shape) * trial.scale, trial.gate or trial.x)
    return _Operands(x, gate, parameter("weight"), parameter("bias"), normal(*x.shape))


def _channels_first(operands: _Operands) -> _Operands:
    gate = None if operands.gate is None else operands.gate.movedim(-1, 1).contiguous()
    return dataclasses.replace(operands, x=operands.x.movedim(-1, 1).contiguous(), gate=gate)


class _GpuAutocast(TorchFunctionMode):
    """Does on the CPU what a GPU's autocast does to PyTorch's own norms: it may widen them."""

    def __torch_function__(
        self, func: Callable[..., Any], types: Any, args: Any = (), kwargs: Any = None
    ) -> Any:
        name, kwargs = getattr(func, "__name__", ""), kwargs or {}
        if name in ("layer_norm", "native_layer_norm", "rms_norm") and (
            torch._C._dispatch_has_kernel_for_dispatch_key(f"aten::{name}", "AutocastCUDA")
        ):
            args = tuple(map(_widen, args))
            kwargs = {key: _widen(value) for key, value in kwargs.items()}
        return func(*args, **kwargs)


def _widen(value: Any) -> Any:
    return value.float() if isinstance(value, Tensor) else value


def _state_of(stand_in: torch.nn.Module) -> dict[str, int]:
    """What changes when a forward sets an attribute."""
    return {name: id(value) for name, value in vars(stand_in).items()}


def _observe(
    layout: Layout, settings: dict[str, Any], trial: _Trial, operands: _Operands
) -> list[Tensor] | None:
    """Returns what the class's forward gives, or None if it refuses the trial."""
    stand_in = object.__new__(layout.cls)
    torch.nn.Module.__init__(stand_in)
    vars(stand_in).update(settings)
    stand_in.training = trial.training
    for name, present in layout.parameters:
        stand_in._parameters[name] = getattr(operands, name) if present else None

    arguments = [operands.x] if operands.gate is None else [operands.x, operands.gate]
    values = [tensor.detach().clone() for tensor in operands.tensors()]
    state = _state_of(stand_in)
    try:
        with NoDraws(), ExitStack() as context:
            if trial.autocast == "cpu":
                context.enter_context(torch.autocast("cpu", bfloat16))
            elif trial.autocast == "cuda":
                context.enter_context(_GpuAutocast())
            y = layout.cls.forward(stand_in, *arguments)
        with NoDraws():
            results = operands.with_gradients(y) if isinstance(y, Tensor) else None
    except Unfit:
        raise
    except Exception:  # A stranger's forward may raise anything.
        return None
    if state != _state_of(stand_in):
        raise Unfit("its forward changes the module")
    if not all(map(torch.equal, values, operands.tensors())):
        raise Unfit("its forward overwrites an input")
    return results


def _expect(
    form: Form, settings: dict[str, Any], trial: _Trial, operands: _Operands, axes: int
) -> list[Tensor] | None:
    """Returns what a module of this form gives, or None if it refuses the call."""
    family = FAMILIES[form.family]
    if family.needs_gate and operands.gate is None:
        return None
    x = operands.x.float() if family.widens and trial.autocast == "cuda" else operands.x
    eps = settings[form.eps] if isinstance(form.eps, str) else form.eps

    def merge(tensor: Any) -> Any:
        if tensor is None or family.per_head:
            return tensor
        return (
            tensor.unflatten(-1, (-1, size)) if (size := form.group_size) else tensor.flatten(-axes)
        )

    y = family.formula(
        merge(x),
        merge(operands.gate),
        merge(operands.weight),
        merge(operands.bias),
        EPS_RULES[form.eps_rule](eps, x),
    )
    return operands.with_gradients(y.view(x.shape))


def _agree(actual: list[Tensor], expected: list[Tensor] | None, trial: _Trial) -> bool:
    if expected is None:
        return False
    for one, other in zip(actual, expected, strict=True):
        if (one.shape, one.dtype, one.device) != (other.shape, other.dtype, other.device):
            return False
        size = other.double().abs().amax(-1, keepdim=True)
        if trial.gradients:  # Their terms cancel, and are of about 1.
            size = 10 * size.clamp(min=1)
        error = (one.double() - other.double()).abs()
        flipped = ~(error <= _FLOAT32_NOISE * size)  # so that NaN counts
        rounds = min(trial.x.itemsize, trial.weight.itemsize) == 2
        _, repeats = other.double()[flipped].unique(return_counts=True)  # type: ignore[no-untyped-call]
        if repeats.clamp(max=_MAX_REPEATS).sum() > (
            _FLIPPED_SHARE * flipped.numel() if rounds else 0
        ):
            return False
        if not (error <= _FLIP * size).all():
            return False
    return True
