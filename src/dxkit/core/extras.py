"""Libraries that only some studies need, and that the default install leaves out."""

from importlib import import_module
from typing import Any

from dxkit.core.errors import InputError
from dxkit.core.telemetry import silence

EXTRAS = {
    "distributed": "cluster",
    "onnxruntime": "onnx",
    "skl2onnx": "onnx",
    "transformers": "transformers",
}
"""The extra of `pyproject.toml` that installs each module."""


def import_extra(module: str, purpose: str) -> Any:
    """Import an optional library, or say how to install it. `purpose` starts that message."""
    silence()
    try:
        return import_module(module)
    except ImportError as error:
        raise InputError(
            f"{purpose} needs the library {module}, which cannot be imported ({error}). "
            f'Install it with: python -m pip install "dxkit[{EXTRAS[module]}]"'
        ) from None
