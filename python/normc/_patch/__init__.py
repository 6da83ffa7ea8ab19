"""`patch`, `unpatch` and the report. PyTorch is imported at the first call."""

import dataclasses
import sys
import warnings
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

from normc._core import _migrations
from normc._core._errors import ArgumentError

if TYPE_CHECKING:
    import torch


@dataclasses.dataclass(frozen=True, repr=False)
class PatchReport:
    """What `patch` did with each norm, by the name that `named_modules` gives it."""

    swapped: dict[str, str]
    """For each norm that now runs on normc, the built-in formula that it matched, or "traced"."""
    left: dict[str, str]
    """For each norm that was not swapped, the reason."""
    classes: dict[str, str]
    """The name of each norm's class."""
    reasons: dict[str, Mapping[str, int]] = dataclasses.field(default_factory=dict, compare=False)
    """For each swapped norm, its count of fallbacks by reason. Later calls update the counts."""

    @property
    def fallbacks(self) -> dict[str, int]:
        """The swapped norms that have fallen back to their own forward so far, and how often."""
        return {name: sum(counts.values()) for name, counts in self.reasons.items() if counts}

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(_migrations.upgrade_state("PatchReport", state))

    def __repr__(self) -> str:
        lines = [f"swapped {len(self.swapped)} of {len(self.classes)} norms"]
        for verb, outcomes in ("swapped", self.swapped), ("left", self.left):
            groups: dict[tuple[str, str], list[str]] = {}
            for name, outcome in outcomes.items():
                groups.setdefault((self.classes[name], outcome), []).append(name)
            lines += [f"  {verb} {cls} ({_list(n)}): {why}" for (cls, why), n in groups.items()]
        counted: dict[tuple[str, str], dict[str, int]] = {}
        for name, counts in self.reasons.items():
            for reason, count in counts.items():
                counted.setdefault((self.classes[name], reason), {})[name] = count
        for (cls, reason), counts in counted.items():
            times = "once" if (total := sum(counts.values())) == 1 else f"{total} times"
            lines.append(f"  {cls} ({_list(list(counts))}) ran its own forward {times}: {reason}")
        return "\n".join(lines)


def _list(names: list[str]) -> str:
    first, *others = names
    return (first or "the model") + (f" and {len(others)} more" if others else "")


def _check_model(function: str, model: object) -> None:
    torch = sys.modules.get("torch")
    if torch is None or not isinstance(model, torch.nn.Module):
        raise ArgumentError(f"{function}() takes a torch.nn.Module, not {type(model).__name__}")


def patch(model: "torch.nn.Module") -> PatchReport:
    """Makes the norm layers of `model` run on normc, in place, and returns a report on each.

    A layer is swapped only if normc's kernel agrees with its forward on random tensors. It stays
    the same object, with its parameters and hooks. A call that normc cannot run, such as one with
    a sparse tensor, falls back to the layer's own forward. The report counts those calls.
    """
    _check_model("patch", model)
    from normc._patch._judge import Judge
    from normc._patch._layout import Unfit, forward_slot, looks_like_a_norm
    from normc._patch._records import record_of
    from normc._patch._swap import form_of, swap

    report, judge = PatchReport({}, {}, {}), Judge()
    for name, module in model.named_modules():
        if "parametrizations" in name.split(".") or not looks_like_a_norm(module):
            continue
        report.classes[name] = type(module).__name__
        try:
            forward_slot(module)
            if (form := form_of(module)) is None:
                with warnings.catch_warnings():
                    warnings.simplefilter("ignore")  # They would be about the trials' inputs.
                    form = judge.find_form(module)
                swap(module, form)
        except Unfit as unfit:
            report.left[name] = str(unfit)
        else:
            report.swapped[name], report.reasons[name] = form.family, record_of(module).fallbacks
    return report


def unpatch(model: "torch.nn.Module") -> None:
    """Undoes `patch`, in place: each patched layer of `model` gets its own class back."""
    _check_model("unpatch", model)
    from normc._patch._swap import form_of, swap

    for module in model.modules():
        if form_of(module) is not None:
            swap(module, None)
