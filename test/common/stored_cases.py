"""What the pickles and programs of test/fixtures/0.1.0 name. They hold a digest of each kernel's
source, so never edit one."""

import math

import torch

import normc
import normc.language as nl
from normc.language import rsqrt

EPS = 1e-3
WIDE = nl.float32
MODE = nl.constexpr("scaled")
OFFSETS = (1.0, 2.0)


@normc.jit
def inverse_rms(v, eps=EPS):
    return rsqrt(nl.mean(v * v) + eps)


@normc.jit
def shifted(v, by=2 * EPS):
    return v + by


@normc.rowwise
def captures_each_kind(x, gain=0.5, dtype=nl.float32):
    v = x.to(WIDE) * inverse_rms(x) * math.sqrt(math.pi) * normc.cdiv(3, 2)
    return (v * gain if MODE == "scaled" else v).to(dtype)


@normc.rowwise
def has_a_helper_with_a_computed_default(x):
    return shifted(x)


@normc.rowwise
def mentions_a_tuple(x, offset=False):
    return x + OFFSETS[0] if offset else -x


PARSED = normc.parse("import normc\n@normc.rowwise\ndef triple(x):\n    return x * 3\n")


@normc.jit
def fill(out, value):
    nl.store(out, value)


def seven(arguments):
    return 7


class PlainNorm(torch.nn.Module):
    """The fixtures have one patched as each family, so its own forward is never run."""

    def __init__(self, *shape):
        super().__init__()
        self.weight, self.eps = torch.nn.Parameter(torch.randn(shape)), 0.25

    def forward(self, x):
        raise AssertionError("it has lost its patch")


class GatedNorm(PlainNorm):
    def forward(self, x, gate):
        raise AssertionError("it has lost its patch")
