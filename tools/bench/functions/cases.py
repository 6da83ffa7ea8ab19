"""The shape and the operands of each function."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import torch

from ..operations.common import Inputs, normal, random_rows, random_weight
from . import formulas


@dataclass(frozen=True)
class Case:
    formula: Callable[..., Any]
    shape: tuple[int, ...]
    operands: str
    """A letter for each: a whole tensor (x), a weight (w), a scalar (a), a sample's row (s), or a
    weight for each head (h)."""

    def __str__(self) -> str:
        return f"{self.formula.__name__} {'x'.join(map(str, self.shape))}"

    def make_inputs(self, count: int, width: int, random: torch.Generator) -> Inputs:
        """`count` replaces the first extent."""
        shape = (count, *self.shape[1:-1], width)
        makers = {
            "x": lambda: random_rows(random, torch.Size(shape[:-1]).numel(), width).view(shape),
            "w": lambda: random_weight(random, width),
            "a": lambda: (normal(random, 1).abs() + 0.5).view(()),
            "s": lambda: normal(random, count, 1, width) / 2,
            "h": lambda: normal(random, *shape[1:]),
        }
        return tuple(makers[letter]().bfloat16() for letter in self.operands)


STANDARD = [
    Case(formulas.sandwich, (16384, 3840), "xxww"),
    Case(formulas.dynamic_erf, (16384, 4096), "xaww"),
    Case(formulas.poly_norm, (8192, 8192), "xaaa"),
    Case(formulas.log_softmax, (2048, 32000), "x"),
    Case(formulas.log_softmax, (512, 151936), "x"),
    Case(formulas.head_rms, (16384, 32, 128), "xh"),
    Case(formulas.gated_modulation, (4, 4096, 3072), "xxsss"),
    Case(formulas.gated_modulation, (256, 256, 1152), "xxsss"),
    Case(formulas.layer_gelu, (131072, 512), "xww"),
]

MORE = [
    # Heavy pointwise math.
    Case(formulas.dynamic_tanh, (65536, 1024), "xaww"),
    Case(formulas.dynamic_isru, (16384, 4096), "xaww"),
    Case(formulas.gelu_layer, (65536, 768), "xww"),
    Case(formulas.layer_tanh_gelu, (32768, 2048), "xww"),
    Case(formulas.layer_mish, (131072, 512), "xww"),
    Case(formulas.layer_tanh, (262144, 256), "xww"),
    Case(formulas.layer_elu, (65536, 1024), "xww"),
    Case(formulas.rms_softplus, (16384, 4096), "xw"),
    Case(formulas.rms_snake, (65536, 1024), "xww"),
    Case(formulas.rms_symlog, (32768, 2048), "xw"),
    Case(formulas.geglu_layer, (16384, 3072), "xxww"),
    Case(formulas.swiglu_rms, (8192, 6912), "xxw"),
    Case(formulas.squared_relu_rms, (8192, 6912), "xxw"),
    # Several reductions, and scalar parameters.
    Case(formulas.scale_norm, (65536, 1024), "xa"),
    Case(formulas.l1_layer, (32768, 2048), "xww"),
    Case(formulas.max_norm, (16384, 4096), "xw"),
    Case(formulas.cubic_norm, (32768, 2048), "xa"),
    Case(formulas.ada_norm, (65536, 1024), "xa"),
    Case(formulas.deep_norm, (16384, 3072), "xxaww"),
    Case(formulas.spherical_step, (32768, 1280), "xxw"),
    Case(formulas.self_rescaled, (32768, 2048), "xwww"),
    Case(formulas.squash, (4194304, 16), "x"),
    # Wide rows with no weight.
    Case(formulas.softmax, (1024, 65536), "x"),
    Case(formulas.capped_log_softmax, (256, 256000), "x"),
    Case(formulas.tempered_log_softmax, (1024, 50257), "xa"),
    Case(formulas.standardised_logits, (512, 128256), "x"),
    # Parameters for each sample.
    Case(formulas.modulation, (4096, 16, 1024), "xss"),
    Case(formulas.tanh_gated_residual, (64, 256, 2304), "xxsw"),
    Case(formulas.film_silu, (2048, 64, 512), "xssw"),
    Case(formulas.rms_modulation, (16384, 4, 768), "xsw"),
]

SUITES = {"standard": STANDARD, "more": MORE}
