"""Switches off the usage reports that dependencies would send by default."""

import os
import sys
from typing import Any


def silence() -> None:
    """Call before importing OpenVINO, ONNX Runtime, timm or huggingface_hub."""
    os.environ["HF_HUB_DISABLE_TELEMETRY"] = "1"
    os.environ["ORT_DISABLE_TELEMETRY"] = "1"
    # OpenVINO reports on import, and falls back on a stub when this module is unavailable.
    modules: dict[str, Any] = sys.modules
    modules["openvino_telemetry"] = None
    if hub := modules.get("huggingface_hub.constants"):  # it read the environment already
        hub.HF_HUB_DISABLE_TELEMETRY = True
