"""Triton's interpreter, with its accesses checked, and with what it lacks filled in.

By itself it truncates to bfloat16, computes on those bits as integers, and has no libdevice.
"""

import contextlib
import importlib
from collections.abc import Callable, Iterable, Iterator
from types import FunctionType
from typing import Any
from unittest import mock

import numpy as np

from . import ptx
from .memory import Access, Array, Memory, Rejected, find_dtype, finfo

triton: Any = importlib.import_module("triton")
tl: Any = importlib.import_module("triton.language")
core: Any = tl.core  # The interpreter patches the modules that it finds among these names.
_theirs: Any = importlib.import_module("triton.runtime.interpreter")
# It keeps `min` and `max` as they are at its import, which must come before they are patched.
importlib.import_module("triton.compiler.code_generator")
_builder, _Handle = _theirs.interpreter_builder, _theirs.TensorHandle

_MAX_STEPS, _MAX_ELEMENTS = 60_000, 1 << 15
_NAMES = {"bf16": "bfloat16", "fp8e4nv": "float8_e4m3fn", "fp8e5": "float8_e5m2"}
_NAMES |= {"fp8e4b8": "float8_e4m3fnuz", "fp8e5b16": "float8_e5m2fnuz"}
_LIBDEVICE: dict[str, Callable[..., Array]] = {
    **{n: getattr(np, n) for n in "ceil copysign cos exp exp2 floor log log1p log2".split()},  # noqa: SIM905
    **{n: getattr(np, n) for n in ("pow", "rint", "sin", "sqrt", "tanh")},
    "add_rn": np.add,
    "mul_rn": np.multiply,
    "div_rn": np.divide,
    "fast_dividef": np.divide,
    "fast_expf": np.exp,
    "fast_logf": np.log,
    "fast_log2f": np.log2,
    "rsqrt": lambda x: 1 / np.sqrt(x),
    "erf": _theirs.np_erf_fp64,
}


def _find_dtype(dtype: Any) -> np.dtype[Any]:
    name = _NAMES.get(dtype.scalar.name)
    if not name and dtype.scalar.is_fp8():
        raise NotImplementedError(f"the survey's reference has no {dtype.scalar}")
    return find_dtype(name) if name else _theirs._get_np_dtype(dtype.scalar)


def _decode(handle: Any) -> Any:
    if handle.dtype.scalar.name not in _NAMES:
        return handle
    return _Handle(handle.data.view(_find_dtype(handle.dtype)).astype(np.float32), tl.float32)


class Interpreter:
    def __init__(self, memory: Memory) -> None:
        self._memory = memory
        self.steps = 0
        """How far the last launch has come."""
        self.coarsest = 0.0
        """The largest epsilon, of 16 or more bits, that it has rounded to."""
        self.sum_dtype: type[np.floating[Any]] = np.float64

    def launch(self, function: Any, grid: tuple[int, ...], arguments: dict[str, Any]) -> None:
        self.steps, self.coarsest = 0, float(np.finfo(np.float32).eps)
        values = {p.name: self._convert(arguments[p.name], p) for p in function.params}
        _builder.set_grid_dim(*grid)
        with np.errstate(all="ignore"):
            for program in np.ndindex(grid):
                _builder.set_grid_idx(*program)
                function(**values)
        self._memory.check_for_races()

    def _convert(self, value: Any, parameter: Any) -> Any:
        if parameter.is_constexpr or isinstance(value, bool):
            return value
        if isinstance(value, tuple):
            return tl.tuple([self._convert(item, parameter) for item in value])
        if isinstance(value, float):
            return _theirs.interpreter_semantic.to_tensor(value)
        converted = _theirs._implicit_cvt(value)
        if hasattr(value, "data_ptr"):
            converted.handle.attr["origin"] = value.data_ptr()
        return converted

    def _encode(self, data: Array, dtype: Any) -> Any:
        own = _find_dtype(dtype)
        if dtype.scalar.is_fp8():
            most = float(finfo(own).max)
            data = data.clip(-most, most)
        elif dtype.scalar.is_floating():
            self.coarsest = max(self.coarsest, float(finfo(own).eps))
        return _Handle(data.astype(own).view(_theirs._get_np_dtype(dtype.scalar)), dtype.scalar)

    def _cast(self, source: Any, dtype: Any, *_: object) -> Any:
        data = _decode(source).data
        if source.dtype.scalar.is_floating() and dtype.scalar.is_int():
            limits = np.iinfo(_find_dtype(dtype))
            data = np.nan_to_num(data.astype(np.float64)).clip(limits.min, limits.max)
        return self._encode(data, dtype)

    def _compute(self, operation: Callable[..., Array], *operands: Any) -> Any:
        dtype = operands[-1].dtype.scalar
        data = operation(*(_decode(operand).data for operand in operands))
        if data.dtype == bool:
            return _Handle(data, tl.int1 if dtype.is_floating() else dtype)
        if dtype.is_floating():
            return self._encode(data, dtype)
        return _Handle(data.astype(operands[-1].data.dtype), dtype)

    def _access(self, pointers: Any, mask: Any, is_store: bool, is_atomic: bool = False) -> Array:
        dtype = _find_dtype(pointers.get_element_ty())
        taken = np.broadcast_to(True if mask is None else mask.data, pointers.data.shape) != 0
        access = Access(_builder.grid_idx, np.empty(0), dtype, is_store, is_atomic)
        self._memory.record(access, pointers.data[taken], pointers.attr.get("origin"))
        return np.asarray(taken)

    def _list_replacements(self) -> dict[str, Callable[..., Any]]:
        def theirs(name: str, *args: Any) -> Any:
            return getattr(type(_builder), name)(_builder, *args)

        def load(pointers: Any, mask: Any, *rest: Any) -> Any:
            self._access(pointers, mask, False)
            return theirs("create_masked_load", pointers, mask, *rest)

        def store(pointers: Any, value: Any, mask: Any, *rest: Any) -> None:
            taken = self._access(pointers, mask, True)
            pairs = {*zip(pointers.data[taken].tolist(), value.data[taken].tolist(), strict=True)}
            if len(pairs) > len(dict(pairs)):
                raise Rejected("one store has two values for an address")
            theirs("create_masked_store", pointers, value, mask, *rest)

        def update(kind: Any, pointers: Any, value: Any, mask: Any, *rest: Any) -> Any:
            self._access(pointers, mask, True, True)
            if value.dtype.scalar.is_bf16():
                raise Rejected("the interpreter has no atomics of bfloat16")
            return theirs("create_atomic_rmw", kind, pointers, value, mask, *rest)

        def gather(source: Any, indices: Any, axis: int) -> Any:
            if indices.data.min() < 0:
                raise Rejected("a negative index")
            return theirs("create_gather", source, indices, axis)

        def assemble(text: str, _: str, inputs: Any, types: Any, is_pure: bool, pack: int) -> Any:
            dtype = types[0].scalar
            data = ptx.run(text, [x.data for x in inputs], _theirs._get_np_dtype(dtype), pack)
            return type("Call", (), {"get_result": lambda i: _Handle(data, dtype)})

        def fuse(x: Array, y: Array, z: Array) -> Array:
            return np.asarray(x.astype(np.float64) * y + z)

        def refuse(*_: object) -> None:
            raise Rejected("the survey does not check this access")

        return {
            "create_masked_load": load,
            "create_masked_store": store,
            "create_atomic_rmw": update,
            "create_atomic_cas": refuse,
            "create_gather": gather,
            "create_inline_asm": assemble,
            "cast_impl": self._cast,
            "create_fp_to_fp": self._cast,
            "get_bf16": lambda value: self._encode(np.array([value]), tl.bfloat16),
            "binary_op": lambda x, y, operation: self._compute(operation, x, y),
            "unary_op": lambda x, operation: self._compute(operation, x),
            "create_fma": lambda x, y, z: self._compute(fuse, x, y, z),
            "create_minnumf": lambda x, y: self._compute(np.fmin, x, y),
            "create_maxnumf": lambda x, y: self._compute(np.fmax, x, y),
        }

    def _watch(self, name: str, method: Callable[..., Any]) -> Callable[..., Any]:
        """Counts a step, and hands on which tensor a pointer belongs to."""

        def watched(*args: Any, **kwargs: Any) -> Any:
            self.steps += 1
            result = method(*args, **kwargs)
            if self.steps > _MAX_STEPS:
                raise Rejected("too many steps")
            if isinstance(result, _Handle):
                if result.data.size > _MAX_ELEMENTS:
                    raise Rejected("too large a tile")
                for arg in args if "load" not in name else ():
                    attributes = arg.base.attr if hasattr(arg, "base") else getattr(arg, "attr", {})
                    if "origin" in attributes:
                        result.attr.setdefault("origin", attributes["origin"])
            return result

        return watched

    def _call_libdevice(self, name: str) -> Callable[..., Any]:
        def call(*args: Any) -> Any:
            tensors = [*map(_theirs.interpreter_semantic.to_tensor, args)]
            if any(tensor.dtype not in (tl.float32, tl.float64) for tensor in tensors):
                raise Rejected("libdevice takes float32 and float64")
            data = _LIBDEVICE[name](*(tensor.handle.data.astype(np.float64) for tensor in tensors))
            widest = max(tensors, key=lambda tensor: len(tensor.shape))
            return tl.tensor(self._encode(data, widest.dtype), widest.type)

        return call

    def _replace_aliases(self, names: dict[str, Any]) -> dict[str, Any]:
        """After `exp = tl.exp` or `loop = tl.range`, a module has what is not patched."""
        replaced = {"interpreter_semantic": _theirs.interpreter_semantic}
        for name, value in names.items():
            is_defined = isinstance(value, FunctionType | type)
            if is_defined and value.__module__.startswith("triton.language"):
                if "libdevice" in value.__module__:
                    replaced[name] = self._call_libdevice(value.__name__)
                elif value.__name__.startswith("gdc_"):
                    replaced[name] = lambda: None
                else:
                    replaced[name] = getattr(tl, value.__name__, value)
        return replaced

    @contextlib.contextmanager
    def installed(self, functions: Iterable[Any]) -> Iterator[None]:
        """Inside this, calling a function of `triton.jit` interprets it."""
        scope, aliases = _theirs._patch_lang(_call), contextlib.ExitStack()
        try:
            scope.set_attr(_builder, "options", _theirs.InterpreterOptions(sanitize_overflow=False))
            cuda = importlib.import_module("triton.language.extra.cuda")
            # Triton loads that module twice, and an import gives another copy than `tl` has.
            for module in {cuda, tl.extra.cuda}:
                for name in ("gdc_wait", "gdc_launch_dependents"):
                    scope.set_attr(module, name, lambda: None)
            for module in (
                cuda.libdevice,
                importlib.import_module("triton.language.extra.libdevice"),
            ):
                for name in _LIBDEVICE:
                    scope.set_attr(module, name, self._call_libdevice(name))
            scope.set_attr(triton.JITFunction, "__call__", _call)
            scope.set_attr(tl.tensor, "__index__", lambda x: x.handle.data.item().__index__())
            scope.set_attr(_theirs.ReduceOps, "sum", self._sum)
            replacements = self._list_replacements()
            for name in {*dir(_builder), *replacements}:
                method: Any = replacements.get(name) or getattr(_builder, name)
                if name.startswith("create_"):
                    scope.set_attr(_builder, name, self._watch(name, method))
                elif name in replacements:
                    scope.set_attr(_builder, name, method)
            for names in {id(f.fn.__globals__): f.fn.__globals__ for f in functions}.values():
                aliases.enter_context(mock.patch.dict(names, self._replace_aliases(names)))
            yield
        finally:
            aliases.close()
            scope.restore()

    @property
    def _sum(self) -> Callable[..., Any]:
        def add_up(reduction: Any, tile: Any) -> Any:
            data = _decode(tile.handle).data
            data = (
                data.astype(np.result_type(data, self.sum_dtype))
                if tile.dtype.is_floating()
                else data
            )
            total = np.asarray(data.sum(reduction.axis, keepdims=reduction.keep_dims))
            return reduction.to_tensor(self._encode(total, tile.dtype).data, tile.dtype)

        return add_up


_rewritten: dict[Any, Callable[..., Any]] = {}


def _call(function: Any, /, *args: Any, **kwargs: Any) -> Any:
    if function.fn not in _rewritten:
        _rewritten[function.fn] = _theirs.FunctionRewriter(function.fn).rewrite_ast()
    return _rewritten[function.fn](*args, **kwargs)
