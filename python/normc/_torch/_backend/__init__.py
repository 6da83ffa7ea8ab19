"""The backend of `torch.compile(model, backend="normc")`, which an entry point names.

It works on Dynamo's graph, before autograd, so that the backward of each region is normc's too.
"""

import os
import sys
from collections.abc import Callable, Mapping
from typing import Any

import torch
import torch._inductor.config
from torch.fx import GraphModule

from normc._torch._backend._report import format_report
from normc._torch._backend._rewrite import Settings, rewrite
from normc._torch._backend._wrapper import call_operators_directly


def _is_set(variable: str) -> bool:
    # These are not among the `options`, which torch.compile refuses beside a `mode`.
    return os.environ.get(variable, "0") not in ("", "0")


class _Backend:
    __name__ = "normc"

    def __call__(
        self,
        module: GraphModule,
        example_inputs: list[Any],
        *,
        mode: str | None = None,
        options: Mapping[str, Any] | None = None,
    ) -> Callable[..., Any]:
        patches = dict(torch._inductor.list_mode_options(mode)) if mode else {}
        patches |= {key.replace("-", "_"): value for key, value in (options or {}).items()}
        config = torch._inductor.config
        settings = Settings(
            takes_all=_is_set("NORMC_BACKEND_TAKE_ALL"),
            has_cuda_graphs=patches.get("triton.cudagraphs", config.triton.cudagraphs),
            converts_layout=patches.get("layout_optimization", config.layout_optimization),
        )
        outcome = rewrite(module, settings)
        if _is_set("NORMC_BACKEND_REPORT"):
            print(format_report(outcome.decisions), file=sys.stderr)
        if outcome.owns_layout:
            patches["layout_optimization"] = False
        call_operators_directly()
        compiled: Callable[..., Any] = torch._inductor.compile(module, example_inputs, patches)
        return compiled

    def reset(self) -> None:
        """Frees inductor's CUDA graphs, when `torch.compiler.reset` asks."""
        if trees := sys.modules.get("torch._inductor.cudagraph_trees"):
            trees.reset_cudagraph_trees()


BACKEND = _Backend()
