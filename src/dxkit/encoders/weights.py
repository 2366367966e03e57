"""Naming an encoder exactly, and finding its weights."""

import json
from pathlib import Path

import msgspec

from dxkit.errors import InputError
from dxkit.io.files import checksum
from dxkit.io.telemetry import silence
from dxkit.progress import log

WEIGHTS, CONFIG = "model.safetensors", "config.json"
USUAL_SIZE = 224
RESIZABLE_TRANSFORMERS = ("vit_", "deit", "eva")


class Encoder(msgspec.Struct, frozen=True):
    """A network and how it is read: all that decides a picture's vector but the arithmetic."""

    name: str
    revision: str | None
    """The commit on the model hub; None for a local folder."""
    sha256: str
    """The checksum of the weights."""
    config_sha256: str
    size: int
    pooling: str

    @property
    def identity(self) -> tuple[str, str, int, str]:
        """What two encoders must share to give the same vectors, wherever they are kept."""
        return self.sha256, self.config_sha256, self.size, self.pooling


def resolve(name: str, size: int, pooling: str) -> Encoder:
    """Pin a name to exact weights, downloading them only if they are not on disk."""
    if Path(name).is_dir():
        name, revision = str(Path(name).resolve()), None
        folder = _local(name)
    else:
        name = _hub_name(name)
        folder = _snapshot(name, None)
        revision = folder.name
    config = json.loads((folder / CONFIG).read_bytes())
    if "architecture" not in config:
        raise InputError(f"The encoder `{name}` is not a timm model.")
    shape = config.get("pretrained_cfg", config)
    native = shape.get("input_size", [USUAL_SIZE])[-1]
    fixed = shape.get("fixed_input_size") and not is_resizable(config["architecture"])
    if fixed and size not in (0, native):
        raise InputError(f"The encoder `{name}` takes only --image-size {native}.")
    size = size or (native if fixed else min(native, USUAL_SIZE))
    return Encoder(
        name, revision, checksum(folder / WEIGHTS), checksum(folder / CONFIG), size, pooling
    )


def locate(encoder: Encoder) -> Path:
    """The folder that holds exactly these weights."""
    name = encoder.name
    folder = _local(name) if encoder.revision is None else _snapshot(name, encoder.revision)
    if (checksum(folder / WEIGHTS), checksum(folder / CONFIG)) != encoder.identity[:2]:
        raise InputError(f"The weights of `{name}` are not those that the model was trained with.")
    return folder


def is_resizable(architecture: str) -> bool:
    """Whether timm can rebuild this fixed-size architecture for another size."""
    return architecture.startswith(RESIZABLE_TRANSFORMERS)


def _local(name: str) -> Path:
    if not all((Path(name) / file).is_file() for file in (WEIGHTS, CONFIG)):
        raise InputError(f"The encoder folder {name} must hold {WEIGHTS} and {CONFIG}.")
    return Path(name)


def _hub_name(name: str) -> str:
    short = name.removeprefix("timm/")
    if "/" in short:
        return name
    if "." in short:
        return f"timm/{short}"
    silence()
    import timm

    defaults = timm.get_pretrained_cfg(short)
    if defaults is None or not defaults.hf_hub_id:
        raise InputError(f"The encoder `{name}` is neither a folder nor a pre-trained timm model.")
    return defaults.hf_hub_id


def _snapshot(name: str, revision: str | None) -> Path:
    silence()
    from huggingface_hub import hf_hub_download, try_to_load_from_cache

    try:
        for file in (CONFIG, WEIGHTS):
            path = try_to_load_from_cache(name, file, revision=revision)
            if not isinstance(path, str):
                log.info("Downloading %s of %s from huggingface.co", file, name)
                path = hf_hub_download(name, file, revision=revision)
    except Exception as error:  # the hub's client raises its own errors and its HTTP library's
        raise InputError(
            f"The encoder `{name}` is not on this machine and could not be downloaded "
            f"({type(error).__name__}). Check the name and the connection, or name a folder."
        ) from error
    return Path(str(path)).parent
