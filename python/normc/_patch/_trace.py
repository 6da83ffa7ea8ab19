"""Compiles a layer's forward as a tensor function, and checks it against that forward.

Both run on a stand-in with the layer's attributes, and on small random tensors. So this needs no
values of the layer, changes none of them, and fires none of its hooks.
"""

import dataclasses
import re
import sys
from collections.abc import Callable, Sequence
from contextlib import ExitStack
from typing import Any

import torch
from torch import Tensor
from torch.nn import Module
from torch.utils._python_dispatch import _disable_current_modes

from normc._core._errors import ArgumentError, CompileError
from normc._native import Kernel
from normc._patch._examples import CallClass, draw_like, order_of
from normc._patch._isolation import NoDraws, isolated
from normc._patch._layout import DTYPES, Unfit, stock_forward
from normc._patch._reads import CumulativeMomentum, Reader, Reads
from normc._patch._values import Tracer, Value
from normc._torch import _writer

REFUSALS = (ArgumentError, CompileError)
"""What a kernel raises for a call that it does not take, before it has changed anything."""

# For results and for gradients, as a share of their norm. A 16-bit forward rounds at each step and
# the kernel does not, which now and then also takes an activation to its other side.
_TOLERANCES = {2: (0.05, 0.25), 4: (2e-5, 2e-4)}


class WrongShapes(Exception):
    """The layer's own forward does not take the examples."""


@dataclasses.dataclass(frozen=True)
class Plan:
    """How to serve a class of calls, for the layers that `read` accepts."""

    read: Reader
    kernel: Kernel | None = None
    """It takes the call's tensors, and then what `read` returns."""
    reason: str = ""
    """Why there is no kernel."""
    keeps_inputs: bool = False
    """Whether the layer's own backward reads its inputs, so that no caller can change them."""
    uncounted: tuple[int, ...] = ()
    """The operands that the layer changes unseen by autograd, as PyTorch does running statistics.
    A backward that has yet to run may have kept them, and would otherwise fail."""
    copied: tuple[int, ...] = ()
    """The buffers that the layer's own backward does not read. DDP overwrites them at each call."""


def make_plan(
    module: Module, call: CallClass, shapes: Sequence[Sequence[int]], is_trial: bool = False
) -> Plan:
    """Raises `WrongShapes`. A trial has float32 in place of the layer's dtypes."""

    def attempt(passes_floats: bool) -> Plan:
        reads = Reads(module, passes_floats)
        try:
            with ExitStack() as context:
                context.enter_context(torch.set_grad_enabled(call.needs_gradients))
                for device, dtype in call.autocast:
                    context.enter_context(torch.autocast(device, dtype))
                if (place := call.kinds[0].device).type == "cuda":
                    context.enter_context(torch.cuda.device(place))
                return _Bench(reads, call, shapes, is_trial).compile()
        except Unfit as unfit:
            return Plan(reads.write_reader(), reason=str(unfit))

    def attempts() -> Plan:
        # Some functions take only a real float. Its value is then a part of the source.
        if (first := attempt(passes_floats=True)).kernel:
            return first
        second = attempt(passes_floats=False)
        return second if second.kernel else Plan(first.read, reason=second.reason)

    return isolated(attempts)


def explain(error: Exception) -> str:
    """Makes a reason of a kernel's refusal."""
    message = re.sub(r"^\S+: error: ", "", str(error).partition("\n")[0]).partition(";")[0]
    if called := re.match(r"(\S+) is not supported", message):
        return f"its forward calls {called[1]}, which normc does not compile"
    return f"normc does not take it, because {message}"


@dataclasses.dataclass
class _Run:
    inputs: list[Tensor]
    operands: dict[str, Any]
    results: tuple[Tensor, ...] = ()
    kept: list[Tensor] = dataclasses.field(default_factory=list)
    """What autograd has saved."""

    def keep(self, tensor: Tensor) -> Tensor:
        self.kept.append(saved := tensor.detach())
        return saved

    def keeps(self, tensor: Tensor) -> bool:
        return _memory_of(tensor) in map(_memory_of, self.kept)

    def tensors(self) -> list[Tensor]:
        own = [self.operands[name] for name in sorted(self.operands)]
        return self.inputs + [each for each in own if isinstance(each, Tensor)]


@dataclasses.dataclass(frozen=True)
class _Bench:
    reads: Reads
    call: CallClass
    shapes: Sequence[Sequence[int]]
    is_trial: bool

    def compile(self) -> Plan:
        stock = self._run_stock(seed=0)
        try:
            kernel = _writer.define(self._trace(stock), "patched_norm")
            ours = self._run_kernel(kernel, seed=0)
            # A value at the very edge of an activation can spoil one draw.
            if self._compare(ours, stock) and (
                difference := self._compare(self._run_kernel(kernel, 1), self._run_stock(1))
            ):
                raise Unfit(f"its compiled forward differs from its own in {difference}")
        except (*REFUSALS, _writer.UnwritableError) as error:
            raise Unfit(explain(error)) from None

        uncounted, copied = [], []
        for index, (name, real) in enumerate(self.reads.operands.items()):
            if isinstance(its := stock.operands.get(name), Tensor):
                is_updated = ours.operands[name]._version > 0
                is_weight = isinstance(real, torch.nn.Parameter) or real.requires_grad
                if is_updated and its._version == 0:
                    uncounted.append(index)
                elif self.call.needs_gradients and not (
                    is_updated or is_weight or stock.keeps(its)
                ):
                    copied.append(index)
        keeps_inputs = all(map(stock.keeps, stock.inputs))
        reader = self.reads.write_reader()
        return Plan(reader, kernel, "", keeps_inputs, tuple(uncounted), tuple(copied))

    def _draw_inputs(self, seed: int) -> list[Tensor]:
        generator = torch.Generator().manual_seed(seed)
        return [
            kind.draw(shape, generator).detach().requires_grad_(self.call.needs_gradients)
            for kind, shape in zip(self.call.kinds, self.shapes, strict=True)
        ]

    def _draw_operand(self, name: str, seed: int) -> Any:
        own = self.reads.operands[name]
        if isinstance(own, CumulativeMomentum):
            return 1 / (float(self._draw_operand(own.count, seed)) + 1)
        if not isinstance(own, Tensor):
            return own
        if not self.is_trial and type(own) not in (Tensor, torch.nn.Parameter):
            raise Unfit(f"one of its own tensors is a {type(own).__name__}")
        dtype = torch.float32 if self.is_trial and own.dtype in DTYPES else own.dtype
        generator = torch.Generator().manual_seed(hash((seed, int(name[1:]))) % 2**31)
        drawn = draw_like(own, dtype, generator).to(self.call.kinds[0].device)
        return drawn.requires_grad_(self.call.needs_gradients and own.requires_grad)

    def _call_forward(self, inputs: Sequence[Any], substitute: Callable[[str], Any]) -> Any:
        args, kwargs = self.call.fill(inputs)
        forward = stock_forward(type(self.reads.module))
        with NoDraws():
            return forward(self.reads.stand_in(substitute), *args, **kwargs)

    def _run_stock(self, seed: int) -> _Run:
        # Autograd would refuse to let the forward change a leaf, and hide that it does.
        run = _Run([_as_inner(leaf) for leaf in self._draw_inputs(seed)], {})

        def substitute(name: str) -> Any:
            if isinstance(self.reads.operands[name], CumulativeMomentum):
                return None
            if name not in run.operands:
                with _disable_current_modes():  # These draws are not the forward's.
                    run.operands[name] = self._draw_operand(name, seed)
            return run.operands[name]

        versions = [tensor._version for tensor in run.inputs]
        try:
            with torch.autograd.graph.saved_tensors_hooks(run.keep, lambda saved: saved):
                returned = self._call_forward(run.inputs, substitute)
        except Unfit:
            raise
        except Exception as error:  # A stranger's forward may raise anything.
            raise WrongShapes from error
        run.results = returned if type(returned) is tuple else (returned,)
        if not run.results or not all(map(torch.is_tensor, run.results)):
            raise Unfit("its forward returns something other than tensors")
        if versions != [tensor._version for tensor in run.inputs]:
            raise Unfit("its forward overwrites an input")
        memories = [_memory_of(tensor) for tensor in (*run.results, *run.tensors())]
        if any(memories.count(memory) > 1 for memory in memories[: len(run.results)]):
            raise Unfit("its forward returns a view of another tensor")
        return run

    def _trace(self, stock: _Run) -> torch.fx.Graph:
        tracer = Tracer()
        inputs = [tracer.add_operand(example) for example in self._draw_inputs(seed=0)]
        own = {
            name: tracer.add_operand(self._draw_operand(name, 0)) for name in self.reads.operands
        }
        sys.setprofile(self.reads.watch)
        try:
            returned = self._call_forward(inputs, own.__getitem__)
        except Unfit:
            raise
        except Exception as error:  # As above.
            raise Unfit("its forward does something that cannot be traced") from error
        finally:
            sys.setprofile(None)
        results = returned if type(returned) is tuple else (returned,)
        if [type(result) for result in results] != [Value] * len(stock.results):
            raise Unfit("its forward computes its result outside PyTorch's functions")
        nodes = [
            _laid_out_as(ours, its)._node for ours, its in zip(results, stock.results, strict=True)
        ]
        tracer.graph.output(tuple(nodes) if type(returned) is tuple else nodes[0])
        return tracer.graph

    def _run_kernel(self, kernel: Kernel, seed: int) -> _Run:
        operands = {name: self._draw_operand(name, seed) for name in self.reads.operands}
        run = _Run(self._draw_inputs(seed), operands)
        returned = kernel(*run.inputs, *operands.values())
        run.results = returned if isinstance(returned, tuple) else (returned,)
        return run

    def _compare(self, ours: _Run, stock: _Run) -> str | None:
        """Says in what they differ."""
        ours = _Run(
            ours.inputs, {name: ours.operands[name] for name in stock.operands}, ours.results
        )
        if list(map(_describe, ours.results)) != list(map(_describe, stock.results)):
            return "the shape or the dtype of its result"
        tensors = [*stock.results, *stock.tensors()]
        is_narrow = self.call.autocast or any(t.dtype in DTYPES[:2] for t in tensors)
        for_values, for_gradients = _TOLERANCES[2 if is_narrow else 4]
        pairs = zip([*ours.results, *ours.tensors()], tensors, strict=True)
        if not all(_is_near([one], [other], for_values) for one, other in pairs):
            return "its values"
        if not _is_near(_differentiate(ours), _differentiate(stock), for_gradients):
            return "its gradients"
        return None


def _as_inner(leaf: Tensor) -> Tensor:
    """Returns a tensor with the values and the strides of `leaf`, which is not one."""
    if 0 in leaf.stride() or not leaf.requires_grad:
        return leaf
    return torch.empty_strided(
        leaf.shape, leaf.stride(), dtype=leaf.dtype, device=leaf.device
    ).copy_(leaf)


def _memory_of(tensor: Tensor) -> int:
    return tensor.untyped_storage().data_ptr()


def _describe(result: Tensor) -> tuple[object, ...]:
    return result.shape, result.dtype, result.device


def _laid_out_as(result: Any, stock: Tensor) -> Any:
    """A later `view` counts on it, and the layout that PyTorch gives depends on the device."""
    order = order_of(stock)[::-1]
    if stock.is_contiguous():
        return result.contiguous()
    return result.permute(order).contiguous().permute(tuple(map(order.index, range(stock.ndim))))


def _differentiate(run: _Run) -> list[Tensor]:
    wanted = [tensor for tensor in run.tensors() if tensor.requires_grad]
    results = [result for result in run.results if result.requires_grad]
    if not results:
        return [torch.zeros_like(tensor) for tensor in wanted]
    generator = torch.Generator().manual_seed(2)
    # Given the incoming gradients instead, PyTorch would import SymPy, which takes seconds.
    loss: Any = sum((y * torch.randn(y.shape, generator=generator).to(y)).sum() for y in results)
    try:
        return list(torch.autograd.grad(loss, wanted, materialize_grads=True))
    except REFUSALS:
        raise
    except RuntimeError as error:
        raise Unfit("its own backward fails") from error


def _is_near(actual: Sequence[Tensor], expected: Sequence[Tensor], tolerance: float) -> bool:
    if not expected:
        return True
    ours, theirs = (
        torch.cat([t.detach().double().flatten() for t in ts]) for ts in (actual, expected)
    )
    return bool((ours - theirs).norm() <= tolerance * theirs.norm())
