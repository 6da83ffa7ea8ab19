"""Compiles a layer's forward as a tensor function, and checks it against that forward.

Both run on small random tensors, in place of the inputs and of the layer's own. So this needs no
values of the layer, changes none of them, and fires none of its hooks.
"""

import dataclasses
import re
import sys
from collections.abc import Sequence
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
from normc._patch._twin import make_twin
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
    """The other buffers. DDP, or a call in training, may overwrite them before the backward."""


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
        return self.inputs + [each for each in self.operands.values() if isinstance(each, Tensor)]


@dataclasses.dataclass(frozen=True)
class _Bench:
    reads: Reads
    call: CallClass
    shapes: Sequence[Sequence[int]]
    is_trial: bool

    def compile(self) -> Plan:
        tracer, traced = self._trace()
        stock = self._run_stock(seed=0)
        try:
            kernel = _writer.define(_finish(tracer, traced, stock), "patched_norm")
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
            if isinstance(its := stock.operands[name], Tensor):
                is_updated = ours.operands[name]._version > 0
                is_weight = isinstance(real, torch.nn.Parameter) or real.requires_grad
                if is_updated and its._version == 0:
                    uncounted.append(index)
                elif self.call.needs_gradients and not (is_updated or is_weight):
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
        return self._draw_tensor(own, 2 * int(name[1:]) + seed)

    def _draw_tensor(self, own: Tensor, seed: int) -> Tensor:
        if not self.is_trial and type(own) not in (Tensor, torch.nn.Parameter):
            raise Unfit(f"one of its own tensors is a {type(own).__name__}")
        dtype = torch.float32 if self.is_trial and own.dtype in DTYPES else own.dtype
        generator = torch.Generator().manual_seed(100 + seed)
        drawn = draw_like(own, dtype, generator).to(self.call.kinds[0].device)
        return drawn.requires_grad_(self.call.needs_gradients and own.requires_grad)

    def _call_forward(self, layer: Any, inputs: Sequence[Any]) -> Any:
        args, kwargs = self.call.fill(inputs)
        with NoDraws():
            return stock_forward(type(self.reads.module))(layer, *args, **kwargs)

    def _trace(self) -> tuple[Tracer, Any]:
        """Also returns what the forward returned or raised."""
        tracer, values = Tracer(), dict[str, Any]()
        inputs = [tracer.add_operand(_as_inner(leaf)) for leaf in self._draw_inputs(seed=0)]

        def substitute(name: str) -> Any:
            for each in self.reads.operands:  # In the order in which the reader returns them.
                if each not in values:
                    with _disable_current_modes():  # These draws are not the forward's.
                        values[each] = tracer.add_operand(self._draw_operand(each, seed=0))
            return values[name]

        sys.setprofile(self.reads.watch)
        try:
            returned = self._call_forward(self.reads.stand_in(substitute), inputs)
        except Unfit:
            raise
        except Exception as error:  # A stranger's forward may raise anything.
            returned = error
        finally:
            sys.setprofile(None)
        self.reads.check_unchanged()
        return tracer, returned

    def _run_stock(self, seed: int) -> _Run:
        # Autograd would refuse to let the forward change a leaf, and hide that it does.
        inputs = [_as_inner(leaf) for leaf in self._draw_inputs(seed)]
        run = _Run(inputs, self._draw_operands(seed))
        versions = [tensor._version for tensor in inputs]
        twin = make_twin(self.reads, run.operands, lambda tensor: self._draw_tensor(tensor, seed))
        try:
            with torch.autograd.graph.saved_tensors_hooks(run.keep, lambda saved: saved):
                returned = self._call_forward(twin, inputs)
        except Unfit:
            raise
        except Exception as error:  # As above.
            raise WrongShapes from error
        run.results = returned if type(returned) is tuple else (returned,)
        if not run.results or not all(map(torch.is_tensor, run.results)):
            raise Unfit("its forward returns something other than tensors")
        if versions != [tensor._version for tensor in inputs]:
            raise Unfit("its forward overwrites an input")
        memories = [_memory_of(tensor) for tensor in (*run.results, *run.tensors())]
        if any(memories.count(memory) > 1 for memory in memories[: len(run.results)]):
            raise Unfit("its forward returns a view of another tensor")
        return run

    def _draw_operands(self, seed: int) -> dict[str, Any]:
        return {name: self._draw_operand(name, seed) for name in self.reads.operands}

    def _run_kernel(self, kernel: Kernel, seed: int) -> _Run:
        run = _Run(self._draw_inputs(seed), self._draw_operands(seed))
        returned = kernel(*run.inputs, *run.operands.values())
        run.results = returned if isinstance(returned, tuple) else (returned,)
        return run

    def _compare(self, ours: _Run, stock: _Run) -> str | None:
        """Says in what they differ."""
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


def _finish(tracer: Tracer, traced: Any, stock: _Run) -> torch.fx.Graph:
    if isinstance(traced, Exception):
        raise Unfit("its forward does something that cannot be traced") from traced
    results = traced if type(traced) is tuple else (traced,)
    if [type(result) for result in results] != [Value] * len(stock.results):
        raise Unfit("its forward computes its result outside PyTorch's functions")
    if [result.ndim for result in results] != [result.ndim for result in stock.results]:
        raise Unfit("its trace differs from its forward in the rank of its result")
    nodes = [result._node for result in map(_laid_out_as, results, stock.results)]
    tracer.graph.output(tuple(nodes) if type(traced) is tuple else nodes[0])
    return tracer.graph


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
