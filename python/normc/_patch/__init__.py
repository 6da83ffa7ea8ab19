"""`patch` and its report. PyTorch is imported at the first call."""

import dataclasses
import sys
from typing import TYPE_CHECKING, Any

from normc._core import _migrations
from normc._core._errors import ArgumentError

if TYPE_CHECKING:
    import torch


@dataclasses.dataclass(frozen=True, repr=False)
class PatchReport:
    """What `patch` did with each norm, by the name that `named_modules` gives it."""

    swapped: dict[str, str]
    """The family of each norm that now runs on normc."""
    left: dict[str, str]
    """The reason for each norm that does not."""
    classes: dict[str, str]
    """The name of each norm's class."""

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(_migrations.upgrade_state("PatchReport", state))

    def __repr__(self) -> str:
        lines = [f"swapped {len(self.swapped)} of {len(self.classes)} norms"]
        for verb, outcomes in ("swapped", self.swapped), ("left", self.left):
            groups: dict[tuple[str, str], list[str]] = {}
            for name, outcome in outcomes.items():
                groups.setdefault((self.classes[name], outcome), []).append(name)
            for (cls, outcome), (first, *others) in groups.items():
                where = (first or "the model") + (f" and {len(others)} more" if others else "")
                lines.append(f"  {verb} {cls} ({where}): {outcome}")
        return "\n".join(lines)


def patch(model: "torch.nn.Module") -> PatchReport:
    """Makes the norm layers of `model` run on normc, in place, and reports on each.

    A layer is swapped only if a probe shows that it computes a known norm, with the same order of
    roundings and the same result dtype. It stays the same object, with its parameters and hooks.
    """
    torch = sys.modules.get("torch")
    if torch is None or not isinstance(model, torch.nn.Module):
        raise ArgumentError(f"patch() takes a torch.nn.Module, not {type(model).__name__}")

    from normc._patch._families import Form
    from normc._patch._layout import Layout, Unfit, forward_slot, layout_of, looks_like_a_norm
    from normc._patch._probe import probe
    from normc._patch._swap import form_of, swap

    verdicts: dict[Layout, Form | Unfit] = {}

    def verified(layout: Layout) -> Form:
        if layout not in verdicts:
            try:
                verdicts[layout] = probe(layout)
            except Unfit as unfit:
                verdicts[layout] = unfit
        if isinstance(verdict := verdicts[layout], Unfit):
            raise verdict
        return verdict

    report = PatchReport({}, {}, {})
    for name, module in model.named_modules():
        if not looks_like_a_norm(module):
            continue
        report.classes[name] = type(module).__name__
        try:
            forward_slot(module)
            if (form := form_of(module)) is None:
                form = verified(layout_of(module))
                swap(module, form)
            report.swapped[name] = form.family
        except Unfit as unfit:
            report.left[name] = str(unfit)
    return report
