"""What normc is compared with. A peer that does not have a norm is left out of its cases."""

from collections.abc import Callable

import torch
from torch.nn import functional

from ..operations.common import EPS, OURS, Function, compiled, require_gpu
from .cases import GROUPS, NORMS, Case
from .cudnn_peer import load_cudnn


def _liger(case: Case, device: torch.device) -> Function | None:
    if case.norm != "group+silu":
        return None
    require_gpu(device, "Liger")
    from liger_kernel.ops import LigerGroupNormFunction

    apply = LigerGroupNormFunction.apply
    return lambda x, w, b: functional.silu(apply(x, w, b, len(w), GROUPS, EPS))


CONTENDERS: dict[str, Callable[[Case, torch.device], Function | None]] = {
    OURS: lambda case, device: NORMS[case.norm].ours,
    "torch": lambda case, device: NORMS[case.norm].formula,
    "compile": lambda case, device: compiled(NORMS[case.norm].formula)(device),
    "liger": _liger,
    "cudnn": load_cudnn,
}
