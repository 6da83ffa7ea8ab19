"""Builds each norm class of transformers, timm and diffusers, and counts what `patch` takes.

Run it as `python -m tools.devtools.survey [PACKAGE...]`.
"""

import collections
import copy
import importlib
import inspect
import itertools
import re
import sys
import warnings
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import torch
from torch import nn

import normc

_NAME = r"\w*(?:[Nn]orm(?!al|ed)|GRN)\w*"
_WIDTH = 64
_GUESSES: dict[str, Any] = {
    "eps": 1e-6,
    "feature_dims": (8,),
    "group_size": 16,
    "groups": 4,
    "kernel_size": 1,
    "norm_elementwise_affine": True,
    "norm_eps": 1e-6,
    "num_groups": 4,
    "num_heads": 4,
    "stride": 1,
}
_FIRST = ("dim", "hidden_size", "normalized_shape", "num_channels", "num_features")
_PRODUCTS = (nn.Linear, nn.Embedding, nn.modules.conv._ConvNd)


def list_classes(package: str) -> Iterator[Any]:
    """Yields the modules that are named like a norm. Only files that have one are imported."""
    root = Path(str(importlib.import_module(package).__file__)).parent
    for file in sorted(root.rglob("*.py")):
        names = re.findall(rf"^class ({_NAME})\(", file.read_text(), re.MULTILINE)
        # transformers generates its models from the modular files, and runs none of them.
        if not names or file.name.startswith(("modular_", "convert_", "dummy_", "configuration_")):
            continue
        module = importlib.import_module(".".join([package, *file.relative_to(root).parts])[:-3])
        for name in names:
            cls: Any = getattr(module, name)
            if issubclass(cls, nn.Module) and not hasattr(cls, "from_pretrained"):
                yield cls


def _list_configurations(cls: Any) -> Iterator[Any]:
    for name, value in vars(sys.modules[cls.__module__]).items():
        if name.endswith("Config") and hasattr(value, "model_type"):
            yield value


def build(cls: Any) -> nn.Module | None:
    """Guesses the constructor's arguments by their names. Most are widths."""
    for owner in cls.__mro__:
        _, *parameters = inspect.signature(owner.__init__).parameters.values()
        if named := [p for p in parameters if p.kind is p.POSITIONAL_OR_KEYWORD]:
            break
    names = [
        p.name for p in named if p.default is p.empty or (p.default is None and p.name in _FIRST)
    ]
    configurations = list(_list_configurations(cls)) if "config" in names else [dict]
    for configuration, width in itertools.product(configurations, [_WIDTH, (4, _WIDTH)]):
        try:
            guesses = _GUESSES | {"config": configuration()}
            module: nn.Module = cls(**{name: guesses.get(name, width) for name in names})
        except Exception:  # The guess was wrong.
            continue
        return module
    return None


def is_block(cls: Any) -> bool:
    """Whether it is a matrix product or a convolution with a norm, and not itself a norm."""
    with torch.device("meta"):
        module = build(cls)
    if module is None:
        return bool(re.search("Linear|Conv|conv_layer|Attention", inspect.getsource(cls.__init__)))
    return any(isinstance(each, _PRODUCTS) for each in module.modules())


def _try_calls(stock: nn.Module, patched: nn.Module) -> bool:
    """Compares the two on each input that the stock layer takes, and says if there was one."""
    parameters = inspect.signature(stock.forward).parameters.values()
    count = sum(p.default is p.empty or p.name == "gate" for p in parameters)
    extents = {n for tensor in stock.state_dict().values() for n in tensor.shape if n > 1} or {
        _WIDTH
    }
    width, is_tried = max(extents), False
    for shape in (
        (2, width, 10, 12),
        (2, 9, width),
        (2, width, 9),
        (2, width, 3, 10, 12),
        (2, 3, 4, width),
    ):
        inputs = [torch.randn(shape) for _ in range(count)]
        try:
            expected = stock(*copy.deepcopy(inputs))
        except Exception:  # It wants its channels elsewhere.
            continue
        torch.testing.assert_close(patched(*inputs), expected, rtol=1e-4, atol=1e-4)
        is_tried = True
    return is_tried


def judge(cls: Any) -> tuple[str, str]:
    """Returns the column of the table, and a remark."""
    if is_block(cls):
        return "block", ""
    if (stock := build(cls)) is None:
        return "not built", "its constructor takes none of the guesses"
    for parameter in stock.parameters():
        parameter.data += 0.3 * torch.randn_like(parameter)
    patched = copy.deepcopy(stock)
    report = normc.patch(patched)
    if "" in report.left or not report.swapped:
        return "left", report.left.get("", "it is not seen as a norm")
    is_tried = _try_calls(stock, patched)
    if reasons := {reason for counts in report.reasons.values() for reason in counts}:
        return "left", f"it is swapped, but runs its own forward: {min(reasons)}"
    if "" not in report.swapped:
        return "wrapper", ""
    column = "traced" if report.swapped[""] == "traced" else "family"
    return column, "" if is_tried else "it takes none of the survey's inputs"


def main() -> None:
    warnings.simplefilter("ignore")
    torch.manual_seed(0)
    for package in sys.argv[1:] or ["transformers", "timm", "diffusers"]:
        counts: collections.Counter[str] = collections.Counter()
        for cls in list_classes(package):
            column, remark = judge(cls)
            counts[column] += 1
            if remark:
                print(f"  {column}: {cls.__name__}: {remark}", flush=True)
        print(package, sys.modules[package].__version__, dict(sorted(counts.items())), flush=True)


if __name__ == "__main__":
    main()
