"""The norms of image and video models, each as plain PyTorch and as normc's call."""

from collections.abc import Callable
from dataclasses import dataclass

import torch
from torch import Tensor
from torch.nn import functional

from normc import ops

from ..operations.common import EPS, Function, Inputs, normal, widen

GROUPS = 32


@dataclass(frozen=True)
class Norm:
    # Takes x, a weight and a bias, as does `ours`. On float64 inputs it is the reference.
    formula: Function
    ours: Function
    has_bias: bool = True


def _channel_rms(x: Tensor, weight: Tensor) -> Tensor:
    wide = widen(x)
    scale = weight.reshape(-1, *[1] * (x.dim() - 2))
    normed = wide * torch.rsqrt(wide.square().mean(1, keepdim=True) + EPS)
    return functional.silu(normed * scale).to(x.dtype)


def _channel_layer(x: Tensor, weight: Tensor, bias: Tensor) -> Tensor:
    normed = functional.layer_norm(x.movedim(1, -1), weight.shape, weight, bias, EPS)
    return normed.movedim(-1, 1).contiguous()


def _permuted(norm: Callable[..., Tensor]) -> Function:
    """A last-axis norm of a permuted view, whose result is channels-last."""
    return lambda x, *parameters: norm(x.movedim(1, -1), *parameters).movedim(-1, 1)


NORMS = {
    "group+silu": Norm(
        lambda x, w, b: functional.silu(functional.group_norm(x, GROUPS, w, b, EPS)),
        lambda x, w, b: ops.group_norm(x, GROUPS, w, b, EPS, activation="silu"),
    ),
    "instance": Norm(
        lambda x, w, b: functional.instance_norm(x, weight=w, bias=b, eps=EPS),
        lambda x, w, b: ops.instance_norm(x, weight=w, bias=b, eps=EPS),
    ),
    "batch+relu": Norm(
        lambda x, w, b: functional.batch_norm(x, None, None, w, b, True, eps=EPS).relu(),
        lambda x, w, b: ops.batch_norm(x, None, None, w, b, True, eps=EPS, activation="relu"),
    ),
    "channel-rms+silu": Norm(
        _channel_rms,
        lambda x, w: ops.rms_norm(x, w, EPS, dim=1, activation="silu"),
        has_bias=False,
    ),
    "channel-layer": Norm(_channel_layer, lambda x, w, b: ops.layer_norm(x, w, b, EPS, dim=1)),
    "permuted-rms": Norm(
        _permuted(lambda x, w: functional.rms_norm(x, w.shape, w, EPS)),
        _permuted(lambda x, w: ops.rms_norm(x, w, EPS)),
        has_bias=False,
    ),
    "permuted-layer": Norm(
        _permuted(lambda x, w, b: functional.layer_norm(x, w.shape, w, b, EPS)),
        _permuted(lambda x, w, b: ops.layer_norm(x, w, b, EPS)),
    ),
}


@dataclass(frozen=True)
class Case:
    norm: str
    shape: tuple[int, ...]
    is_channels_last: bool = False

    @staticmethod
    def parse(text: str) -> "Case":
        """From what `str` gives. Raises ValueError."""
        norm, shape, *layout = text.split(":")
        extents = tuple(map(int, shape.split("x")))
        if (
            norm not in NORMS
            or layout not in ([], ["last"])
            or len(extents) < 3
            or min(extents) < 1
        ):
            raise ValueError(text)
        return Case(norm, extents, bool(layout))

    def __str__(self) -> str:
        return f"{self.norm}:{'x'.join(map(str, self.shape))}{':last' * self.is_channels_last}"

    def make_image(self, dtype: torch.dtype, random: torch.Generator) -> Tensor:
        """Channels differ in size and mean, or statistics that were mixed up would pass."""
        per_channel = (self.shape[1], *[1] * (len(self.shape) - 2))
        x = normal(random, *self.shape).add_(normal(random, *per_channel))
        x = x.mul_(normal(random, *per_channel).abs() + 1).to(dtype)
        return x.movedim(1, -1).contiguous().movedim(-1, 1) if self.is_channels_last else x

    def make_inputs(self, dtype: torch.dtype, random: torch.Generator) -> Inputs:
        weight, bias = (1 + normal(random, 2, self.shape[1]) / 2).to(dtype)
        return (self.make_image(dtype, random), weight.clone(), bias - 1)[
            : 2 + NORMS[self.norm].has_bias
        ]


_GROUP_SHAPES = [
    (2, 320, 128, 128),
    (2, 1280, 32, 32),
    (32, 640, 32, 32),
    (1, 512, 128, 128),
    (1, 256, 512, 512),
    (1, 128, 1024, 1024),
]
STANDARD = [
    *(Case("group+silu", shape, last) for last in (False, True) for shape in _GROUP_SHAPES),
    Case("instance", (2, 32, 128, 128, 128)),
    Case("instance", (16, 256, 64, 64)),
    Case("batch+relu", (128, 256, 56, 56), is_channels_last=True),
    Case("batch+relu", (128, 1024, 14, 14), is_channels_last=True),
    Case("batch+relu", (128, 256, 56, 56)),
    Case("channel-rms+silu", (1, 96, 4, 480, 832)),
    Case("channel-rms+silu", (1, 384, 2, 120, 208)),
    Case("channel-layer", (64, 192, 56, 56)),
]
AWKWARD = [
    Case("group+silu", (4, 96, 150, 226)),
    Case("group+silu", (4, 96, 150, 226), is_channels_last=True),
    Case("group+silu", (8, 960, 45, 45)),
    Case("group+silu", (8, 960, 45, 45), is_channels_last=True),
    Case("group+silu", (1, 256, 9, 90, 160)),
    Case("group+silu", (8, 512, 12001)),
    Case("instance", (8, 64, 255, 255), is_channels_last=True),
    Case("batch+relu", (256, 2048, 7, 7)),
    Case("batch+relu", (64, 24, 112, 112), is_channels_last=True),
    Case("channel-layer", (32, 768, 14, 14)),
    Case("channel-layer", (16, 96, 111, 111)),
    Case("permuted-rms", (1, 96, 4, 480, 832)),
    Case("permuted-layer", (64, 192, 56, 56)),
    Case("permuted-rms", (1, 4096, 8192)),
]
# Of a size that a CPU gets through.
SMALL = [
    Case("group+silu", (2, 320, 64, 64)),
    Case("group+silu", (2, 320, 64, 64), is_channels_last=True),
    Case("group+silu", (1, 128, 256, 256)),
    Case("instance", (4, 64, 128, 128)),
    Case("batch+relu", (16, 256, 28, 28)),
    Case("batch+relu", (16, 256, 28, 28), is_channels_last=True),
    Case("channel-rms+silu", (1, 96, 2, 120, 208)),
    Case("channel-layer", (8, 192, 56, 56)),
]
SUITES = {"standard": STANDARD, "awkward": AWKWARD, "small": SMALL}
