"""The steps that are timed. Each draws the same inputs for every contender.

A call runs the step, and returns the results that are checked. `resident` returns what stays in
memory between steps.
"""

from collections.abc import Callable, Mapping
from typing import Any

import torch
from torch import Tensor

from .llama import DTYPE, Size


def _generator(model: Any) -> torch.Generator:
    return torch.Generator(model.device).manual_seed(0)


def _tokens(model: Any, size: Size, *shape: int) -> Tensor:
    return torch.randint(size.vocabulary, shape, generator=_generator(model), device=model.device)


class Training:
    """The forward with its loss, the backward, and fused AdamW."""

    def __init__(self, model: Any, size: Size) -> None:
        self._model = model.train()
        self._tokens = _tokens(model, size, size.training_batch, size.length)
        self._optimiser = torch.optim.AdamW(model.parameters(), lr=1e-5, fused=True)
        self._norm_weights = [p for p in model.parameters() if p.ndim == 1]

    def __call__(self) -> dict[str, Tensor]:
        loss = self._model(self._tokens, labels=self._tokens, use_cache=False).loss
        loss.backward()
        # That of the first norm has come through every other one.
        gradients = torch.cat([weight.grad for weight in self._norm_weights])
        self._optimiser.step()
        self._optimiser.zero_grad()
        return {"loss": loss.detach(), "gradients": gradients}

    def resident(self) -> list[Tensor]:
        moments = [t for state in self._optimiser.state.values() for t in state.values()]
        return [*self._model.parameters(), *moments]


class LastSlotCache:
    """A full cache of keys and values, whose last position each step writes again."""

    def __init__(self, model: Any, size: Size) -> None:
        head_width = size.width // size.heads
        shape = size.layers, 2, size.decode_batch, size.kv_heads, size.length, head_width
        self.entries = torch.randn(
            shape, generator=_generator(model), dtype=DTYPE, device=model.device
        )

    def update(self, key: Tensor, value: Tensor, layer: int) -> tuple[Tensor, Tensor]:
        keys, values = self.entries[layer]
        keys[:, :, -1:], values[:, :, -1:] = key, value
        return keys, values


class Decode:
    """The logits of one new token for each sequence.

    It calls the layers itself. The model's own forward would build a mask while a graph is being
    captured, and its static cache would move on with every replay.
    """

    def __init__(self, model: Any, size: Size) -> None:
        self._model = model.eval()
        self.tokens = _tokens(model, size, size.decode_batch, 1)
        self._positions = torch.full_like(self.tokens, size.length - 1)
        self.cache = LastSlotCache(model, size)

    def __call__(self) -> dict[str, Tensor]:
        body = self._model.model
        with torch.no_grad():
            hidden = body.embed_tokens(self.tokens)
            rotation = body.rotary_emb(hidden, self._positions)
            for layer in body.layers:
                hidden = layer(hidden, position_embeddings=rotation, past_key_values=self.cache)
            return {"logits": self._model.lm_head(body.norm(hidden))}

    def resident(self) -> list[Tensor]:
        return [*self._model.parameters(), self.cache.entries]


Step = Training | Decode
TRAINING, DECODE = "training", "decode"
STEPS: Mapping[str, Callable[[Any, Size], Step]] = {TRAINING: Training, DECODE: Decode}
