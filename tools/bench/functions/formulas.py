"""Norms from papers and public models, in plain PyTorch. None is in normc's library.

They have no casts, so that each is its own reference in float64.
"""

import torch
import torch.nn.functional as F
from torch import Tensor

EPS = 1e-6


def sandwich(x: Tensor, skip: Tensor, u: Tensor, v: Tensor) -> tuple[Tensor, Tensor]:
    h = F.rms_norm(x, x.shape[-1:], u, EPS) + skip
    return F.rms_norm(h, h.shape[-1:], v, EPS), h


def dynamic_erf(x: Tensor, a: Tensor, weight: Tensor, bias: Tensor) -> Tensor:
    return torch.erf(x * a) * weight + bias


def poly_norm(x: Tensor, a: Tensor, b: Tensor, c: Tensor) -> Tensor:
    shape = x.shape[-1:]
    total = a * F.rms_norm(x, shape, None, EPS) + b * F.rms_norm(x * x, shape, None, EPS)
    return total + c * F.rms_norm(x * x * x, shape, None, EPS)


def log_softmax(x: Tensor) -> Tensor:
    return F.log_softmax(x, -1)


def head_rms(x: Tensor, weight: Tensor) -> Tensor:
    return F.rms_norm(x, x.shape[-1:], None, EPS) * weight


def gated_modulation(
    x: Tensor, skip: Tensor, gate: Tensor, scale: Tensor, shift: Tensor
) -> tuple[Tensor, Tensor]:
    h = x * gate + skip
    return F.layer_norm(h, h.shape[-1:], None, None, EPS) * (1 + scale) + shift, h


def layer_gelu(x: Tensor, weight: Tensor, bias: Tensor) -> Tensor:
    return F.gelu(F.layer_norm(x, x.shape[-1:], weight, bias, EPS))


def dynamic_tanh(x: Tensor, a: Tensor, weight: Tensor, bias: Tensor) -> Tensor:
    return torch.tanh(x * a) * weight + bias


def dynamic_isru(x: Tensor, a: Tensor, weight: Tensor, bias: Tensor) -> Tensor:
    return x * torch.rsqrt(x * x + a * a) * weight + bias


def gelu_layer(x: Tensor, weight: Tensor, bias: Tensor) -> Tensor:
    return F.layer_norm(F.gelu(x), x.shape[-1:], weight, bias, EPS)


def layer_tanh_gelu(x: Tensor, weight: Tensor, bias: Tensor) -> Tensor:
    y = F.layer_norm(x, x.shape[-1:], weight, bias, EPS)
    return 0.5 * y * (1 + torch.tanh(0.7978845608 * (y + 0.044715 * y**3)))


def layer_mish(x: Tensor, weight: Tensor, bias: Tensor) -> Tensor:
    return F.mish(F.layer_norm(x, x.shape[-1:], weight, bias, EPS))


def layer_tanh(x: Tensor, weight: Tensor, bias: Tensor) -> Tensor:
    return F.layer_norm(x, x.shape[-1:], weight, bias, EPS).tanh()


def layer_elu(x: Tensor, weight: Tensor, bias: Tensor) -> Tensor:
    return F.elu(F.layer_norm(x, x.shape[-1:], weight, bias, EPS))


def rms_softplus(x: Tensor, weight: Tensor) -> Tensor:
    return F.softplus(F.rms_norm(x, x.shape[-1:], weight, EPS))


def rms_snake(x: Tensor, weight: Tensor, frequency: Tensor) -> Tensor:
    y = F.rms_norm(x, x.shape[-1:], weight, EPS)
    return y + torch.sin(y * frequency) ** 2 / frequency


def rms_symlog(x: Tensor, weight: Tensor) -> Tensor:
    y = F.rms_norm(x, x.shape[-1:], weight, EPS)
    return y.sign() * y.abs().log1p()


def geglu_layer(x: Tensor, g: Tensor, weight: Tensor, bias: Tensor) -> Tensor:
    return F.layer_norm(F.gelu(g) * x, x.shape[-1:], weight, bias, EPS)


def swiglu_rms(x: Tensor, g: Tensor, weight: Tensor) -> Tensor:
    return F.rms_norm(F.silu(g) * x, x.shape[-1:], weight, EPS)


def squared_relu_rms(x: Tensor, g: Tensor, weight: Tensor) -> Tensor:
    return F.rms_norm(F.relu(g).square() * x, x.shape[-1:], weight, EPS)


def scale_norm(x: Tensor, a: Tensor) -> Tensor:
    return a * F.normalize(x, dim=-1)


def l1_layer(x: Tensor, weight: Tensor, bias: Tensor) -> Tensor:
    centred = x - x.mean(-1, keepdim=True)
    return centred / (centred.abs().mean(-1, keepdim=True) + EPS) * weight + bias


def max_norm(x: Tensor, weight: Tensor) -> Tensor:
    return x / (x.abs().amax(-1, keepdim=True) + EPS) * weight


def cubic_norm(x: Tensor, a: Tensor) -> Tensor:
    return a * x / (x.abs() ** 3).mean(-1, keepdim=True) ** (1 / 3)


def ada_norm(x: Tensor, a: Tensor) -> Tensor:
    y = F.layer_norm(x, x.shape[-1:], None, None, EPS)
    return a * (1 - 0.1 * y).detach() * y


def deep_norm(x: Tensor, skip: Tensor, a: Tensor, weight: Tensor, bias: Tensor) -> Tensor:
    return F.layer_norm(skip * a + x, x.shape[-1:], weight, bias, EPS)


def spherical_step(x: Tensor, h: Tensor, rate: Tensor) -> Tensor:
    start = F.normalize(h, dim=-1)
    return F.normalize(start + rate * (F.normalize(x, dim=-1) - start), dim=-1)


def self_rescaled(x: Tensor, a: Tensor, b: Tensor, weight: Tensor) -> Tensor:
    gain = torch.tanh((x * b).mean(-1, keepdim=True)) * a + weight
    return F.rms_norm(x, x.shape[-1:], None, EPS) * gain


def squash(x: Tensor) -> Tensor:
    squares = x.square().sum(-1, keepdim=True)
    return x * (squares / (1 + squares) * torch.rsqrt(squares + EPS))


def softmax(x: Tensor) -> Tensor:
    return F.softmax(x, -1)


def capped_log_softmax(x: Tensor) -> Tensor:
    return F.log_softmax(30 * torch.tanh(x / 30), -1)


def tempered_log_softmax(x: Tensor, a: Tensor) -> Tensor:
    return F.log_softmax(x / a, -1)


def standardised_logits(x: Tensor) -> Tensor:
    return F.log_softmax((x - x.mean(-1, keepdim=True)) / x.std(-1, keepdim=True), -1)


def modulation(x: Tensor, scale: Tensor, shift: Tensor) -> Tensor:
    return F.layer_norm(x, x.shape[-1:], None, None, EPS) * (1 + scale) + shift


def tanh_gated_residual(x: Tensor, skip: Tensor, gate: Tensor, weight: Tensor) -> Tensor:
    return skip + gate.tanh() * F.rms_norm(x, x.shape[-1:], weight, EPS)


def film_silu(x: Tensor, scale: Tensor, shift: Tensor, weight: Tensor) -> Tensor:
    return F.silu(F.rms_norm(x, x.shape[-1:], weight, EPS) * (1 + scale) + shift)


def rms_modulation(x: Tensor, scale: Tensor, weight: Tensor) -> Tensor:
    return F.rms_norm(x, x.shape[-1:], weight, EPS) * (1 + scale)
