"""Integrated gradients (Sundararajan et al. 2017). Importing this loads torch."""

import threading
from collections.abc import Callable

import numpy as np
import torch

from dxkit.core.arrays import Array
from dxkit.images.encoders.network import PooledNetwork
from dxkit.images.encoders.weights import Encoder
from dxkit.nn.folding import FoldedNetwork

NODES = 14
AT_ONCE = 4


class Gradients:
    """Keeps an encoder loaded. Threads may share it, and take turns."""

    def __init__(self, encoder: Encoder, device: str, precision: str) -> None:
        self._network = FoldedNetwork(
            PooledNetwork(encoder), encoder.size, torch.device(device), precision
        )
        self._lock = threading.Lock()

    def integrated(self, pixels: Array, slopes: Callable[[Array], Array]) -> Array:
        """Attributions shaped like `pixels`, the mean from its darkest and its brightest value.

        Gauss-Legendre nodes need a seventh of the passes that even steps do. They also crowd
        near the blank image, where the network changes fastest.

        Parameters
        ----------
        slopes
            Gives the gradient of what is explained at one vector.
        """
        nodes, weights = np.polynomial.legendre.leggauss(NODES)
        shares = torch.tensor((nodes + 1) / 2, dtype=torch.float32).view(-1, 1, 1, 1)
        image, total = torch.tensor(pixels), np.zeros(pixels.shape)
        for blank in (image.min(), image.max()):
            path = blank + shares * (image - blank)
            gradients = np.concatenate([self.at(part, slopes) for part in path.split(AT_ONCE)])
            total += np.tensordot(weights / 2, gradients, 1) * (image - blank).numpy()
        return total / 2

    def at(self, images: torch.Tensor, slopes: Callable[[Array], Array]) -> Array:
        with self._lock:
            images = images.detach().requires_grad_()
            vectors = self._network(images)
            outer = np.stack([slopes(vector) for vector in vectors.detach().cpu().numpy()])
            return torch.autograd.grad(vectors, images, vectors.new_tensor(outer))[0].numpy()
