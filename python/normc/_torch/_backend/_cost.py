"""Decides whether a region would be faster than inductor's code for it."""

import math
from collections.abc import Iterable

import torch
from torch.fx import Node

from normc._torch._backend import _facts, _nodes, _regions
from normc._torch._backend._regions import Region
from normc._torch._backend._spelling import Call, RefusedError

# A call costs the host more than inductor's launches do. That shows on a norm below these bytes,
# and below the larger figure where the GPU already waits for the host.
_LEAST_BYTES, _LEAST_BYTES_IF_HOST_BOUND = 1 << 20, 16 << 20
# A fast GPU's rates, and the host's seconds for a library call and for a norm.
_BYTES_A_SECOND, _FLOPS, _CALL_SECONDS, _NORM_SECONDS = 3e12, 5e14, 30e-6, 50e-6
# Inductor's time over normc's for the same bytes, by (is a row norm, has a backward). Each is
# near the low end of what the benchmarks of single norms give.
_ADVANTAGE = {(True, False): 1.0, (True, True): 1.2, (False, False): 1.4, (False, True): 1.6}
# The bytes of a training step over those of its forward.
_TRAINING = 2.5


def check_device(seed: Node) -> None:
    device = _facts.need_fact(_nodes.operand_of(seed)).device
    if device.type not in ("cpu", "cuda"):
        raise RefusedError(f"normc does not run on {device.type}")
    if device.type == "cuda" and torch.cuda.get_device_capability(device) < (7, 5):
        raise RefusedError("normc does not compile for this GPU")


def is_host_bound(nodes: Iterable[Node]) -> bool:
    """Estimates whether a GPU would run the graph faster than the host can launch it."""
    host = device = 0.0
    for node in nodes:
        fact, is_norm = _facts.fact_of(node), _nodes.is_norm(node) or _nodes.is_reduction(node)
        if not (fact and _nodes.is_plain(node)) or (_nodes.is_fusible(node) and not is_norm):
            continue
        operands = [*filter(None, map(_facts.fact_of, node.all_input_nodes))]
        host += _NORM_SECONDS if is_norm else _CALL_SECONDS
        device += sum(each.nbytes for each in (fact, *operands)) / _BYTES_A_SECOND
        if (_nodes.is_convolution(node) or _nodes.name_of(node) == "linear") and len(operands) > 1:
            device += 2 * fact.numel * math.prod(operands[1].shape[1:]) / _FLOPS
    return host > device


def check_size(region: Region, has_cuda_graphs: bool, is_host_bound: bool) -> None:
    fact, least = _facts.need_fact(region.outputs[-1]), _LEAST_BYTES
    if fact.device.type == "cuda" and (has_cuda_graphs or is_host_bound):
        least = 0 if has_cuda_graphs else _LEAST_BYTES_IF_HOST_BOUND
    if region.numel * fact.dtype.itemsize < least:
        raise RefusedError("it is too small to repay the host's time for a call")


def check_traffic(region: Region, call: Call, is_relaid: bool) -> None:
    """Weighs a faster kernel against the fusions that inductor loses at the region's border.

    With `is_relaid`, its tensors will all be channels-last, whatever their examples are.
    """
    inputs = [node for node in call.inputs if region.is_large(node)]
    outputs = [node for node in region.outputs if region.is_large(node)]
    facts = [*map(_facts.need_fact, inputs)]
    if not is_relaid and len({(f.shape, *f.order[-1:]) for f in facts}) > len(
        {f.shape for f in facts}
    ):
        raise RefusedError("its operands differ in their memory formats")
    is_row = _regions.is_row(region.seed)
    if is_relaid:
        is_row = len(_nodes.list_reduced(region.seed)) == 1
    trains = region.trains
    moved: float = sum(fact.nbytes for fact in facts) * (1 if is_row else 2)
    moved += sum(_facts.need_fact(node).nbytes for node in outputs)
    moved *= _TRAINING if trains else 1
    lost = sum(_count_lost_reading(region, node, trains) for node in inputs)
    for node in outputs:
        # A sum that goes into the norm is written out by inductor too.
        if node >= region.seed and all(map(_nodes.is_fusible, _nodes.list_readers(node))):
            lost += _facts.need_fact(node).nbytes * (4 if trains else 2)
    if moved + lost > moved * _ADVANTAGE[is_row, trains]:
        raise RefusedError(
            f"inductor fuses it with its neighbours, so normc would move {lost / moved:.0%} more "
            "bytes"
        )


def _count_lost_reading(region: Region, node: Node, trains: bool) -> int:
    maker, fact = _nodes.find_maker(node), _facts.need_fact(node)
    others = [reader for reader in _nodes.list_readers(maker) if reader not in region.members]
    if any(reader < region.seed for reader in others):
        return 0
    passes = 0
    if _nodes.is_fusible(maker) and maker not in region.repeated:
        passes += 1 if others or trains else 2
    if trains and fact.requires_grad and (others or _nodes.is_fusible(maker)):
        passes += 2  # The gradient is written, and read again for the next pointwise step.
    return passes * fact.nbytes
