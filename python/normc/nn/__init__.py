"""The norms as PyTorch modules. Unlike the rest of the package, this imports PyTorch."""

from normc._core import publish
from normc._patch._swap import rebuild_patched as rebuild_patched
from normc.nn._channels import (
    BatchNorm1d,
    BatchNorm2d,
    BatchNorm3d,
    GroupNorm,
    InstanceNorm1d,
    InstanceNorm2d,
    InstanceNorm3d,
)
from normc.nn._rows import LayerNorm, RMSNorm, RMSNormGated, SimpleRMSNorm
from normc.nn._sync import SyncBatchNorm

__all__ = [
    "BatchNorm1d",
    "BatchNorm2d",
    "BatchNorm3d",
    "GroupNorm",
    "InstanceNorm1d",
    "InstanceNorm2d",
    "InstanceNorm3d",
    "LayerNorm",
    "RMSNorm",
    "RMSNormGated",
    "SimpleRMSNorm",
    "SyncBatchNorm",
]

publish(globals())
