"""Decides how a layer is swapped: as a family with a row function, or with its forward traced."""

import torch
from torch.nn import Module

from normc._patch._families import Form
from normc._patch._layout import DTYPES, Layout, Unfit, layout_of
from normc._patch._probe import probe
from normc._patch._swap import TRACED
from normc._patch._trace import Plan
from normc._patch._trial import try_traced

_MAX_ELEMENTS = 2**24


class Judge:
    """Layers that are alike share one verdict."""

    def __init__(self) -> None:
        self._forms: dict[Layout, Form | None] = {}
        self._trials: list[Plan] = []

    def find_form(self, module: Module) -> Form:
        """Raises `Unfit` for a layer that is to be left."""
        _check_can_run(module)
        if (layout := layout_of(module)) is not None:
            if layout not in self._forms:
                self._forms[layout] = probe(layout)
            if (form := self._forms[layout]) is not None:
                return form
        try_traced(module, self._trials)
        return TRACED


def _check_can_run(module: Module) -> None:
    if any(cls.__module__ == "normc.nn" for cls in type(module).__mro__):
        raise Unfit("it is one of normc's own modules")
    if isinstance(module, torch.jit.ScriptModule):
        raise Unfit("it has been compiled by TorchScript")
    if isinstance(module, torch.nn.SyncBatchNorm):
        raise Unfit("it exchanges statistics with other processes")
    for name, tensor in *module.named_parameters(), *module.named_buffers():
        if torch.nn.parameter.is_lazy(tensor):
            raise Unfit(f"its {name} has no shape yet")
        if isinstance(tensor, torch.nn.Parameter) and tensor.dtype not in DTYPES:
            raise Unfit(f"its {name} is {tensor.dtype}")
        if tensor.device.type not in ("cpu", "cuda", "meta"):
            raise Unfit(f"its {name} is on {tensor.device}, where normc does not run")
        if not tensor.numel():
            raise Unfit(f"its {name} is empty")
        if tensor.numel() > _MAX_ELEMENTS:
            raise Unfit(f"its {name} is too large to try the layer on random values")
