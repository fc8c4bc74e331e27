"""DINOv2 image features (Oquab et al. 2023), which require the extra ``photos``.

The network is a standard vision transformer. Its forward pass over the published weights takes about thirty
lines, which avoids a dependency on the transformers library.
"""

from functools import cache

import numpy as np
lazy import torch
lazy from torch.nn import functional

from geoannot.core.arrays import FloatArray
from geoannot.core.ride import Pixels
from geoannot.errors import UsageError

REPOSITORY, REVISION = "facebook/dinov2-small", "ed25f3a31f01632728cabb09d1542f84ab7b0056"
SIDE_PX = 112
EMBEDDING_SIZE = 384
_PATCH_SIDE_PX, _LAYER_COUNT, _HEAD_COUNT = 14, 12, 6
_PRETRAINED_GRID_SHAPE = (37, 37)
_CHANNEL_MEAN, _CHANNEL_STD = np.array([(0.485, 0.456, 0.406), (0.229, 0.224, 0.225)], np.float32)


@cache
def load_weights() -> dict[str, torch.Tensor]:
    """Load the network's weights, which the Hugging Face client downloads once (88 MB) and caches.

    Raises
    ------
    UsageError
        If the extra ``photos`` is not installed, or the download fails.
    """
    try:
        from huggingface_hub import hf_hub_download  # noqa: PLC0415
        from safetensors.torch import load_file  # noqa: PLC0415
    except ImportError as error:
        raise UsageError(
            "photo-dinov2 requires the extra `photos`. In geoannot's directory: pip install '.[photos]'"
        ) from error
    try:
        weights = load_file(hf_hub_download(REPOSITORY, "model.safetensors", revision=REVISION))
    except Exception as error:  # the HTTP client and safetensors raise types that share no other base
        raise UsageError(
            f"The model photo-dinov2 could not download {REPOSITORY} from huggingface.co: {error}"
        ) from error
    positions = weights["embeddings.position_embeddings"]
    grid = positions[:, 1:].unflatten(1, _PRETRAINED_GRID_SHAPE).permute(0, 3, 1, 2)
    grid = functional.interpolate(grid, size=SIDE_PX // _PATCH_SIDE_PX, mode="bicubic")
    return weights | {
        "patch_positions": grid.flatten(2).transpose(1, 2),
        "class_token": weights["embeddings.cls_token"] + positions[:, :1],
    }


def extract_dinov2_features(crops: Pixels) -> FloatArray:
    """Return the class token and the mean patch token of each of `crops`, which are squares of `SIDE_PX`."""
    tokens = _compute_tokens(crops)
    return torch.cat([tokens[:, 0], tokens[:, 1:].mean(dim=1)], dim=1).numpy()


def extract_patch_tokens(crops: Pixels) -> FloatArray:
    """Return the patch tokens of `crops`, which are squares of `SIDE_PX`, as (crop, row, column, feature)."""
    return _compute_tokens(crops)[:, 1:].unflatten(1, (SIDE_PX // _PATCH_SIDE_PX, -1)).numpy()


def _compute_tokens(crops: Pixels) -> torch.Tensor:
    weights = load_weights()

    def get_parameters(name: str) -> tuple[torch.Tensor, torch.Tensor]:
        return weights[f"{name}.weight"], weights[f"{name}.bias"]

    def apply_layer_norm(tokens: torch.Tensor, name: str) -> torch.Tensor:
        return functional.layer_norm(tokens, (EMBEDDING_SIZE,), *get_parameters(name), eps=1e-6)

    def apply_linear(tokens: torch.Tensor, name: str) -> torch.Tensor:
        return functional.linear(tokens, *get_parameters(name))

    pixels = torch.from_numpy((crops / np.float32(255) - _CHANNEL_MEAN) / _CHANNEL_STD).permute(0, 3, 1, 2)
    projection = get_parameters("embeddings.patch_embeddings.projection")
    patches = functional.conv2d(pixels, *projection, stride=_PATCH_SIDE_PX)
    patches = patches.flatten(2).transpose(1, 2) + weights["patch_positions"]
    tokens = torch.cat([weights["class_token"].expand(len(crops), -1, -1), patches], dim=1)
    for layer in (f"encoder.layer.{index}" for index in range(_LAYER_COUNT)):
        inputs = apply_layer_norm(tokens, f"{layer}.norm1")
        query, key, value = (
            apply_linear(inputs, f"{layer}.attention.attention.{name}")
            .unflatten(2, (_HEAD_COUNT, -1))
            .transpose(1, 2)
            for name in ("query", "key", "value")
        )
        attention = functional.scaled_dot_product_attention(query, key, value).transpose(1, 2).flatten(2)
        attention = apply_linear(attention, f"{layer}.attention.output.dense")
        tokens = tokens + weights[f"{layer}.layer_scale1.lambda1"] * attention
        hidden = functional.gelu(apply_linear(apply_layer_norm(tokens, f"{layer}.norm2"), f"{layer}.mlp.fc1"))
        tokens = tokens + weights[f"{layer}.layer_scale2.lambda1"] * apply_linear(hidden, f"{layer}.mlp.fc2")
    return apply_layer_norm(tokens, "layernorm")
