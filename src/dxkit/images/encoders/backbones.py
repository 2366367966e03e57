"""A pre-trained network from timm or from transformers, behind one interface."""

import inspect
import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from torch import Tensor, nn

from dxkit.core.errors import InputError
from dxkit.core.extras import import_extra
from dxkit.core.telemetry import silence
from dxkit.images.encoders import weights
from dxkit.images.encoders.weights import Encoder

TRANSFORMER_DEPTHS = 4
Stages = tuple[list[Tensor], list[Tensor]]
"""The feature maps whose channel means describe an image, and the output of each stage."""


@dataclass
class Normalisation:
    """A network's input is (pixel - mean) / deviation in each channel, for pixels from 0 to 1."""

    mean: Sequence[float]
    deviation: Sequence[float]
    blue_first: bool = False


class Timm(nn.Module):
    """Where blocks have squeeze-and-excitation, the wide maps that it averages are tapped too."""

    def __init__(self, encoder: Encoder, folder: Path) -> None:
        super().__init__()
        import timm

        architecture = weights.read_config(folder)["architecture"]
        options = {"img_size": encoder.size} if weights.is_resizable(architecture) else {}
        build = partial(timm.create_model, f"local-dir:{folder}", pretrained=True, **options)
        self.model: Any = build(num_classes=0)
        config = self.model.pretrained_cfg
        self.normal = Normalisation(config["mean"], config["std"])
        self._wide: list[Tensor] = []
        if encoder.pooling == "depths":
            self._stages = self._tap(build, encoder.name)

    def _tap(self, build: Callable[..., Any], name: str) -> Callable[[Tensor], list[Tensor]]:
        """A function that gives the output of each stage. timm has two ways to get them."""
        if not hasattr(self.model, "forward_intermediates"):
            try:
                self.model = build(features_only=True)
            except RuntimeError:
                raise InputError(f"The encoder `{name}` needs --pooling last.") from None
            return self.model.forward
        info, indices = self.model.feature_info, None
        if len({stage["reduction"] for stage in info}) == 1:  # a transformer: blocks, no stages
            indices = _spread(len(info))
        for module in self.model.modules():
            if type(module).__name__ == "SqueezeExcite":
                module.register_forward_pre_hook(lambda _, inputs: self._wide.append(inputs[0]))
        return partial(self.model.forward_intermediates, indices=indices, intermediates_only=True)

    def stages(self, batch: Tensor) -> Stages:
        maps = self._stages(batch)
        wide, self._wide = self._wide, []
        return wide or maps, maps

    def last(self, batch: Tensor) -> tuple[Tensor, Tensor]:
        """The usual embedding, and what it was pooled from."""
        features = self.model.forward_features(batch)
        return self.model.forward_head(features), features


class Transformers(nn.Module):
    """An image model, or the image half of a pair. No code from the model's folder is run."""

    def __init__(self, encoder: Encoder, folder: Path) -> None:
        super().__init__()
        transformers = import_extra("transformers", f"The encoder `{encoder.name}`")
        transformers.logging.set_verbosity_error()
        transformers.logging.disable_progress_bar()
        try:
            model = transformers.AutoModel.from_pretrained(
                folder, use_safetensors=True, trust_remote_code=False, local_files_only=True
            )
        except (ValueError, OSError) as error:
            reason = str(error).partition("\n")[0]
            raise InputError(f"The encoder `{encoder.name}` cannot be loaded: {reason}") from None
        self.model: Any = getattr(model, "vision_model", model).float()
        accepted = inspect.signature(self.model.forward).parameters
        if "pixel_values" not in accepted:
            raise InputError(f"The encoder `{encoder.name}` is not an image model.")
        self._options = {key: True for key in ["interpolate_pos_encoding"] if key in accepted}
        self.every_block = True
        if encoder.normalisation == "processor":
            channels = getattr(self.model.config, "num_channels", 3)
            self.normal = _probe_processor(transformers, folder, channels)
        else:
            self.normal = _stated_normalisation(folder)

    def stages(self, batch: Tensor) -> Stages:
        states = self.model(batch, output_hidden_states=True, **self._options).hidden_states[1:]
        if not self.every_block:
            states = [states[n] for n in _spread(len(states))]
        maps = [_as_map(state) for state in states]
        return maps, maps

    def last(self, batch: Tensor) -> tuple[Tensor, Tensor]:
        state = self.model(batch, **self._options).last_hidden_state
        features = _as_map(state)
        has_class_token = features[0].numel() < state[0].numel()
        return state[:, 0] if has_class_token else features.mean((2, 3)), features


def load_body(encoder: Encoder) -> Timm | Transformers:
    silence()
    folder = weights.locate(encoder)
    body = (Timm if weights.is_timm(folder) else Transformers)(encoder, folder)
    if encoder.learned and body.load_state_dict(encoder.learned.state(), False).unexpected_keys:
        library = "timm" if isinstance(body, Timm) else "transformers"
        raise InputError(
            f"The encoder `{encoder.name}` was trained with another --pooling, or with a version "
            f"of {library} that names its layers otherwise."
        )
    return body


def _probe_processor(transformers: Any, folder: Path, channels: int) -> Normalisation:
    """What the model's image processor does to a pixel, read off plain images.

    Its settings alone do not say: some processors swap the channels, shift them, or divide twice.
    """
    black, white, red = np.zeros((3, channels, 64, 64), np.uint8)
    white[:], red[0] = 255, 255
    try:
        processor = transformers.AutoImageProcessor.from_pretrained(
            folder, trust_remote_code=False, local_files_only=True
        )
        images = processor(
            [black, white, red], input_data_format="channels_first", return_tensors="pt"
        )["pixel_values"]
    except (ValueError, OSError) as error:
        reason = str(error).partition("\n")[0]
        raise InputError(f"The encoder’s {weights.PREPROCESSOR} cannot be used: {reason}") from None
    low, high, reddened = images[..., images.shape[-2] // 2, images.shape[-1] // 2].double()
    deviation = 1 / (high - low)
    blue_first = bool(abs(reddened - low).argmax() > 0)
    return Normalisation((-low * deviation).tolist(), deviation.tolist(), blue_first)


def _stated_normalisation(folder: Path) -> Normalisation:
    config = weights.read_config(folder, weights.PREPROCESSOR)
    if config.get("do_normalize", True) and "image_mean" in config:
        return Normalisation(config["image_mean"], config["image_std"])
    return Normalisation((0, 0, 0), (1, 1, 1))


def _spread(blocks: int) -> list[int]:
    steps = range(1, TRANSFORMER_DEPTHS + 1)
    return sorted({max(0, blocks * n // TRANSFORMER_DEPTHS - 1) for n in steps})


def _as_map(state: Tensor) -> Tensor:
    """Patch tokens, without the class and register tokens before them, as a feature map."""
    if state.ndim == 4:
        return state
    side = math.isqrt(int(state.shape[1]))
    return state[:, -side * side :].transpose(1, 2).unflatten(2, (side, side))
