"""Ten models with random weights, each at its full size and at a tiny one."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import partial
from importlib import import_module
from typing import Any

import torch
from torch import Tensor, nn

DTYPE = torch.bfloat16
Built = tuple[Any, tuple[Tensor, ...], dict[str, Any]]
"""A model, and the arguments and keywords of its call."""


@dataclass(frozen=True)
class Entry:
    title: str
    trains: bool
    build: Callable[[bool], Built]
    """Takes whether the model is to be tiny. It imports only the package that it needs."""


def _normal(*shape: int) -> Tensor:
    return torch.randn(shape, dtype=DTYPE)


def _image_vae(tiny: bool) -> Built:
    channels = (32, 64) if tiny else (128, 256, 512, 512)
    model = import_module("diffusers.models.autoencoders.vae").Decoder(
        in_channels=4,
        up_block_types=("UpDecoderBlock2D",) * len(channels),
        block_out_channels=channels,
        layers_per_block=1 if tiny else 2,
    )
    return model, (_normal(1, 4, *(2 * [6 if tiny else 128])),), {}


def _video_vae(tiny: bool) -> Built:
    decoder = import_module("diffusers.models.autoencoders.autoencoder_kl_wan").WanDecoder3d
    if tiny:
        return decoder(8, 16, [1, 2], 0, temperal_upsample=[True]), (_normal(1, 16, 2, 4, 6),), {}
    model = decoder(96, 16, temperal_upsample=[True, True, False])
    return model, (_normal(1, 16, 3, 60, 104),), {}


def _timm(name: str, batch: int, small: Mapping[str, Any], tiny: bool) -> Built:
    model = import_module("timm").create_model(name, **(small if tiny else {}))
    images = _normal(4, 3, 64, 64) if tiny else _normal(batch, 3, 224, 224)
    layout = {"memory_format": torch.channels_last}
    return model.to(**layout), (images.contiguous(**layout),), {}


def _unet(tiny: bool) -> Built:
    channels = (32, 64) if tiny else (320, 640, 1280)
    model = import_module("diffusers").UNet2DModel(
        in_channels=4,
        out_channels=4,
        block_out_channels=channels,
        layers_per_block=1,
        down_block_types=("DownBlock2D", *["AttnDownBlock2D"] * (len(channels) - 1)),
        up_block_types=(*["AttnUpBlock2D"] * (len(channels) - 1), "UpBlock2D"),
        attention_head_dim=16 if tiny else 64,
    )
    latents = _normal(2, 4, 8, 8) if tiny else _normal(16, 4, 64, 64)
    return model, (latents, torch.randint(1000, latents.shape[:1])), {"return_dict": False}


def _language(kind: str, width: int, mlp: int, heads: tuple[int, int, int], tiny: bool) -> Built:
    """`heads` has the number of query heads, that of key heads, and their width."""
    transformers = import_module("transformers")
    if tiny:
        width, mlp, heads = 64, 128, (4, 2, 16)
    config = transformers.AutoConfig.for_model(
        kind,
        hidden_size=width,
        intermediate_size=mlp,
        num_hidden_layers=1 if tiny else 4,
        num_attention_heads=heads[0],
        num_key_value_heads=heads[1],
        head_dim=heads[2],
        vocab_size=256 if tiny else 32000,
    )
    model = transformers.AutoModelForCausalLM.from_config(config, attn_implementation="sdpa")
    tokens = torch.randint(config.vocab_size, (2, 16) if tiny else (8, 2048))
    return model, (tokens,), {"labels": tokens, "use_cache": False}


def _flux(tiny: bool) -> Built:
    small = {"attention_head_dim": 16, "num_attention_heads": 2, "axes_dims_rope": (4, 6, 6)}
    layers, image, text = (1, 16, 4) if tiny else (2, 4096, 512)
    model = import_module("diffusers").FluxTransformer2DModel(
        num_layers=layers, num_single_layers=layers, **(small if tiny else {})
    )
    keywords = {
        "encoder_hidden_states": _normal(1, text, model.config.joint_attention_dim),
        "pooled_projections": _normal(1, model.config.pooled_projection_dim),
        "timestep": torch.rand(1, dtype=DTYPE),
        "img_ids": torch.randint(64, (image, 3)).to(DTYPE),
        "txt_ids": torch.zeros(text, 3, dtype=DTYPE),
        "return_dict": False,
    }
    return model, (_normal(1, image, model.config.in_channels),), keywords


_CONVNEXT = {"depths": (1, 1, 1, 1), "dims": (8, 16, 16, 24)}
_RESNET = {"layers": (2, 1, 1, 1), "channels": (8, 8, 8, 16)}
_VIT = {"img_size": 64, "depth": 1, "embed_dim": 48}
ZOO: Mapping[str, Entry] = {
    "vae": Entry("image VAE decoder", False, _image_vae),
    "wan": Entry("video VAE decoder", False, _video_vae),
    "convnext": Entry("ConvNeXt", True, partial(_timm, "convnext_atto", 256, _CONVNEXT)),
    "resnet": Entry("ResNet", True, partial(_timm, "resnet26", 128, _RESNET)),
    "unet": Entry("UNet", True, _unet),
    "llama": Entry("Llama", True, partial(_language, "llama", 2048, 8192, (32, 8, 64))),
    "qwen": Entry("Qwen 3", True, partial(_language, "qwen3", 1024, 3072, (16, 8, 128))),
    "gemma": Entry("Gemma 3", True, partial(_language, "gemma3_text", 1152, 6912, (4, 1, 256))),
    "vit": Entry("ViT", True, partial(_timm, "vit_small_patch16_224", 256, _VIT)),
    "flux": Entry("FLUX", False, _flux),
}


def build(name: str, tiny: bool, device: torch.device) -> Built:
    """Returns the same weights and inputs every time."""
    torch.manual_seed(0)
    with device:
        model, args, kwargs = ZOO[name].build(tiny)
        # Weights of 1 would hide a norm that ignored them, and those of 0 a whole branch.
        for parameter in model.parameters():
            if parameter.min() == parameter.max():
                parameter.data += 0.1 * torch.randn(parameter.shape)
    # diffusers' own `to` warns about every cast.
    return nn.Module.to(model, DTYPE).train(ZOO[name].trains), args, kwargs
