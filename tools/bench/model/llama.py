"""The model, its sizes, and how each contender puts its norms in."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

import torch
from transformers import AutoModelForCausalLM, LlamaConfig
from transformers.models.llama.modeling_llama import LlamaRMSNorm

import normc

from ..operations.common import OURS, require_gpu

DTYPE = torch.bfloat16


@dataclass(frozen=True)
class Size:
    width: int
    mlp_width: int
    layers: int
    heads: int
    kv_heads: int
    vocabulary: int
    training_batch: int
    decode_batch: int
    length: int
    """Of a training sequence, and of the context in decode."""


SIZES = {
    "full": Size(2048, 8192, 16, 32, 8, 128256, training_batch=4, decode_batch=8, length=2048),
    "tiny": Size(64, 128, 2, 4, 2, 256, training_batch=2, decode_batch=2, length=16),
}


def _norms(model: Any) -> list[tuple[str, LlamaRMSNorm]]:
    return [(name, m) for name, m in model.named_modules() if isinstance(m, LlamaRMSNorm)]


def build(size: Size, device: torch.device) -> Any:
    settings: dict[str, Any] = {
        "hidden_size": size.width,
        "intermediate_size": size.mlp_width,
        "num_hidden_layers": size.layers,
        "num_attention_heads": size.heads,
        "num_key_value_heads": size.kv_heads,
        "vocab_size": size.vocabulary,
        "max_position_embeddings": size.length,
        "tie_word_embeddings": True,
    }
    torch.manual_seed(0)
    with device:
        model = AutoModelForCausalLM.from_config(  # type: ignore[no-untyped-call]
            LlamaConfig(**settings), dtype=DTYPE, attn_implementation="sdpa"
        )
    # Weights of 1 would hide a norm that ignored them.
    for _, norm in _norms(model):
        torch.nn.init.uniform_(norm.weight, 0.5, 1.5)
    return model


def _stock(model: Any) -> None:
    """Keeps Hugging Face's norms."""


def _liger(model: Any) -> None:
    require_gpu(model.device, "Liger")
    from liger_kernel.transformers.rms_norm import LigerRMSNorm

    # Its defaults are those that it uses for Llama: the backward overwrites the incoming gradient.
    for name, norm in _norms(model):
        replacement = LigerRMSNorm(len(norm.weight), norm.variance_epsilon)
        replacement.weight = norm.weight
        model.set_submodule(name, replacement)


def _normc(model: Any) -> None:
    report = normc.patch(model)
    if len(report.swapped) != len(_norms(model)):
        raise RuntimeError(f"normc.patch left norms: {report.left}")


# The first is what the others are checked against.
CONTENDERS: Mapping[str, Callable[[Any], None]] = {"stock": _stock, "liger": _liger, OURS: _normc}
