"""Looks for arguments with which a kernel means something under Triton. normc has no say in it.

From the first guesses, it changes a parameter that the failing line depends on, and keeps the
change if the interpreter gets no less far.
"""

import ast
import dataclasses
import importlib
import random
import traceback
from typing import Any
from unittest import mock

import numpy as np

from .guesses import Uses, guess
from .interpreter import Interpreter, tl
from .memory import Memory, Rejected
from .sources import Kernel
from .tolerance import find_fault

_TRIES, _MAX_STEPS, _MAX_COMPILES = 1500, 400_000, 40
_LEAST_RESULTS = 2


@dataclasses.dataclass
class Launch:
    grid: list[int]
    values: dict[str, Any]
    """As `guesses` writes them."""

    def make_arguments(self, memory: Memory) -> dict[str, Any]:
        def make(value: Any) -> Any:
            if isinstance(value, list):
                return tuple(map(make, value))
            if isinstance(value, str) and value.startswith("*"):
                return memory.allocate(value)
            return getattr(tl, value[3:]) if str(value).startswith("tl.") else value

        memory.reset()
        return {name: make(value) for name, value in self.values.items()}


def compile_front_end(function: Any, arguments: dict[str, Any]) -> None:
    """Triton's compiler checks types, and the branches that its interpreter has not taken."""
    compiler, backends, jit, native = (
        importlib.import_module(f"triton.{name}")
        for name in ("compiler.compiler", "backends.compiler", "runtime.jit", "_C.libtriton")
    )
    known = {p.name: arguments[p.name] for p in function.params if p.is_constexpr}
    types = {n: "constexpr" if n in known else jit.mangle_type(v) for n, v in arguments.items()}
    backend = compiler.make_backend(target := backends.GPUTarget("cuda", 90, 32))
    options, context = backend.parse_options({}), native.ir.context()
    native.ir.load_dialects(context)
    backend.load_dialects(context)
    functions, modules = backend.get_codegen_implementation(options), backend.get_module_map()
    compiler.ASTSource(function, types, known).make_ir(target, options, functions, modules, context)


def _check_results(memory: Memory) -> None:
    results = [memory.bytes[places].view(dtype) for dtype, places in memory.list_results()]
    values = np.concatenate([np.zeros(0), *(result.astype(np.float64) for result in results)])
    if not np.isfinite(values).all():
        raise Rejected("a result is not finite")
    if np.unique(values).size < _LEAST_RESULTS:
        raise Rejected("it stores next to nothing")


class Search:
    def __init__(self, kernel: Kernel, memory: Memory) -> None:
        self._kernel, self._memory = kernel, memory
        self._uses = Uses(kernel)
        self._interpreter = Interpreter(memory)
        self._suspects: dict[tuple[str, int], list[str]] = {}
        self.obstacle = ""
        """Why the best launch of the last search has failed."""

    def _list_suspects(self, error: Exception) -> list[str]:
        """Returns the parameters that the kernel's innermost failing line depends on."""
        for frame in reversed(traceback.extract_tb(error.__traceback__)):
            for function, tree in self._kernel.trees.items():
                code = function.fn.__code__
                if (frame.filename, frame.name) != (code.co_filename, code.co_name):
                    continue
                line = (frame.lineno or 0) - code.co_firstlineno + 1
                if (frame.name, line) not in self._suspects:
                    nodes = [
                        (function, node)
                        for node in ast.walk(tree)
                        if isinstance(node, ast.Call | ast.Name | ast.Assert)
                        and node.lineno <= line <= (node.end_lineno or 0)
                    ]
                    self._suspects[frame.name, line] = sorted(self._uses.find("all", nodes))
                return self._suspects[frame.name, line]
        return []

    def _blame(self, refusal: BaseException | None) -> list[str]:
        """The same for the innermost expression that Triton's compiler has refused."""
        suspects: list[str] = []
        while refusal:
            for function in self._kernel.trees:
                if function.src == getattr(refusal, "src", None):
                    suspects = sorted(self._uses.trace(function, vars(refusal)["node"], "all"))
            refusal = refusal.__cause__
        return suspects

    def _check_conditioning(self, launch: Launch) -> None:
        """A recurrence can magnify the last bits of its sums. No one result is then right."""
        memory, interpreter = self._memory, self._interpreter
        exact, results = memory.used.copy(), memory.list_results()
        arguments = launch.make_arguments(memory)
        with mock.patch.object(interpreter, "sum_dtype", np.float32):
            interpreter.launch(self._kernel.function, tuple(launch.grid), arguments)
        if find_fault(memory.used, exact, results, interpreter.coarsest, share=1 / 8):
            raise Rejected("its results depend on how a sum is rounded")

    def _try(self, launch: Launch) -> tuple[tuple[int, int], Exception | None]:
        """Returns how far it has come, and what has stopped it."""
        try:
            arguments = launch.make_arguments(self._memory)
            self._interpreter.launch(self._kernel.function, tuple(launch.grid), arguments)
        except Exception as error:
            is_late = "race" in str(error)
            frames = traceback.extract_tb(error.__traceback__)
            name = self._kernel.function.fn.__code__.co_filename
            lines = [frame.lineno or 0 for frame in frames if frame.filename == name]
            if "too many steps" in str(error):
                return (0, 0), error
            return (is_late * 10**6 + sum(lines[:1]), sum(lines[1:2])), error
        try:
            _check_results(self._memory)
            self._check_conditioning(launch)
        except Rejected as error:
            return (10**6 * ("nothing" not in str(error)), 0), error
        return (2 * 10**6, 0), None

    def run(self, variant: int) -> Launch | None:
        candidates = guess(self._kernel, self._uses, variant)
        text = self._kernel.text.replace("axis=", "")
        second, third = (1 + (f"program_id({axis})" in text) for axis in (1, 2))
        grids = [[3, second, third], [2, 1, 1], [1, 1, 1]]
        best = Launch(grids[0], {name: own[0] for name, own in candidates.items()})
        chance = random.Random(f"{self._kernel.label} {variant}")
        tries = steps = compiles = 0
        reached, suspects, launch = (-1, 0), [*candidates], best
        while compiles < _MAX_COMPILES:
            with self._interpreter.installed(self._kernel.trees):
                while True:
                    tries, steps = tries + 1, steps + self._interpreter.steps
                    if tries > _TRIES or steps > _MAX_STEPS:
                        return None
                    score, error = self._try(launch)
                    if error is None:
                        break
                    if score >= reached:
                        best, reached, suspects = launch, score, self._list_suspects(error)
                        self.obstacle = f"{type(error).__name__}: {error}"
                    launch = self._change(best, suspects, candidates, grids, chance)
            try:
                compile_front_end(self._kernel.function, launch.make_arguments(self._memory))
                return self._settle(launch, {name: own[0] for name, own in candidates.items()})
            except Exception as refusal:
                compiles += 1
                self.obstacle = f"Triton's compiler: {str(refusal).strip().splitlines()[-1]}"
                best, reached, suspects = launch, (10**6, 0), self._blame(refusal)
                launch = self._change(best, suspects, candidates, grids, chance)
        return None

    def _settle(self, launch: Launch, first: dict[str, Any]) -> Launch:
        """Takes back each change that the launch can do without, so its flags are as meant."""
        simplest = launch
        with self._interpreter.installed(self._kernel.trees):
            for name, value in first.items():
                trial = Launch(launch.grid, simplest.values | {name: value})
                if simplest.values[name] != value and self._try(trial)[1] is None:
                    simplest = trial
        try:
            if simplest is not launch:
                compile_front_end(self._kernel.function, simplest.make_arguments(self._memory))
        except Exception:
            return launch
        return simplest

    @staticmethod
    def _change(
        launch: Launch,
        suspects: list[str],
        candidates: dict[str, list[Any]],
        grids: list[list[int]],
        chance: random.Random,
    ) -> Launch:
        changed = Launch(launch.grid, dict(launch.values))
        if chance.random() < (0.03 if suspects else 0.3):
            changed.grid = chance.choice(grids)
        for _ in range(chance.choice([1, 1, 1, 2, 2, 3])):
            names = suspects if suspects and chance.random() < 0.85 else [*candidates]
            weights = [1 if str(candidates[name][0]).startswith("*") else 4 for name in names]
            (name,) = chance.choices(names, weights)
            changed.values[name] = chance.choice(candidates[name])
        return changed
