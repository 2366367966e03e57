"""Running an encoder: OpenVINO on the CPU, torch on a GPU."""

import platform
import shutil
import threading
import warnings
from pathlib import Path
from typing import Any, Protocol

import numpy as np

from dxkit.arrays import Array
from dxkit.encoders import cache
from dxkit.encoders.weights import Encoder
from dxkit.errors import InputError
from dxkit.io.files import scratch
from dxkit.io.telemetry import silence
from dxkit.progress import log


class Runtime(Protocol):
    """Threads may call it at once. It loads nothing until the first call."""

    name: str
    batch: int

    @property
    def fast_precision(self) -> str | None:
        """The 16-bit format that this device computes natively, if any."""

    def __call__(self, pixels: list[Array], precision: str) -> Array: ...


def open_runtime(encoder: Encoder, device: str, jobs: int) -> Runtime:
    """The runtime for `auto`, `cpu`, `cuda`, `cuda:N` or `mps`."""
    # Asking torch takes seconds, so first look for a sign that there is something to find.
    apple = (platform.system(), platform.machine()) == ("Darwin", "arm64")
    if device == "cpu" or (device == "auto" and not (apple or shutil.which("nvidia-smi"))):
        return OpenVino(encoder, jobs)
    import torch

    present = ["cuda"] * torch.cuda.is_available() + ["mps"] * torch.backends.mps.is_available()
    if device == "auto":
        return Torch(encoder, present[0]) if present else OpenVino(encoder, jobs)
    if device.partition(":")[0] not in present:
        raise InputError(f"--device {device}: torch finds no such device on this machine.")
    return Torch(encoder, device)


class OpenVino:
    """One picture at a time on each core, which keeps a layer's output in the core's cache."""

    name = "OpenVINO"
    batch = 16

    def __init__(self, encoder: Encoder, jobs: int) -> None:
        silence()
        import openvino

        self._encoder, self._jobs = encoder, jobs
        self._openvino = openvino
        self._core = openvino.Core()
        self._compiled: dict[str, Any] = {}
        self._lock = threading.Lock()
        self._thread = threading.local()

    @property
    def fast_precision(self) -> str | None:
        native = "BF16" in self._core.get_property("CPU", "OPTIMIZATION_CAPABILITIES")
        return "bf16" if native else None

    def __call__(self, pixels: list[Array], precision: str) -> Array:
        requests = vars(self._thread)
        if precision not in requests:
            requests[precision] = self._compile(precision).create_infer_request()
        return np.concatenate([requests[precision].infer([one[None]])[0] for one in pixels])

    def _compile(self, precision: str) -> Any:
        with self._lock:
            if precision not in self._compiled:
                options = {
                    "INFERENCE_PRECISION_HINT": precision,
                    "INFERENCE_NUM_THREADS": self._jobs,
                    "NUM_STREAMS": str(self._jobs),
                    "ENABLE_CPU_PINNING": False,
                }
                model = self._core.read_model(self._converted())
                compiled = self._core.compile_model(model, "CPU", options)
                # OpenVINO can deadlock if two threads hand it their first array at once.
                compiled([np.zeros(tuple(compiled.input().shape), np.float32)])
                self._compiled[precision] = compiled
            return self._compiled[precision]

    def _converted(self) -> Path:
        encoder = self._encoder
        parts = (encoder.identity, self._openvino.get_version())
        path = cache.folder() / f"network-{cache.key(*parts)[:32]}.xml"
        if not path.exists():
            log.info("Preparing %s for this processor (once)", encoder.name)
            import torch

            from dxkit.encoders.network import PooledNetwork

            example = torch.zeros(1, encoder.size, encoder.size, 3)
            with warnings.catch_warnings(action="ignore"), scratch(path.parent) as folder:
                traced = torch.jit.trace(PooledNetwork(encoder), example, check_trace=False)
                model = self._openvino.convert_model(
                    traced, example_input=example, input=[list(example.shape)]
                )
                self._openvino.save_model(model, folder / path.name, compress_to_fp16=False)
                for file in (path.with_suffix(".bin"), path):  # the .xml marks it as complete
                    (folder / file.name).replace(file)
        return path


class Torch:
    """Batches on a torch device, while other threads decode the next ones."""

    batch = 64

    def __init__(self, encoder: Encoder, device: str) -> None:
        self.name = f"torch on {device}"
        self._encoder, self._device = encoder, device
        self._network: Any = None
        self._lock = threading.Lock()

    @property
    def fast_precision(self) -> str | None:
        return "f16" if self._device.startswith("cuda") else None

    def __call__(self, pixels: list[Array], precision: str) -> Array:
        import torch

        from dxkit.encoders.network import PooledNetwork

        batch = torch.from_numpy(np.stack(pixels))
        half = torch.autocast("cuda", torch.float16, enabled=precision == "f16")
        with self._lock, torch.no_grad(), half:
            if self._network is None:
                self._network = PooledNetwork(self._encoder).to(self._device)
            return self._network(batch.to(self._device)).float().cpu().numpy()
