"""The grid over which feature maps are averaged, and the way back from a vector to places."""

from collections.abc import Iterator, Sequence

import numpy as np

from dxkit.core.arrays import Array

GRID = 3


def grid_window(side: int) -> tuple[int, int]:
    """The width and the stride of the overlapping windows."""
    stride = max(1, side // GRID)
    return max(1, side - stride * (GRID - 1)), stride


def spread_back(weights: Array, taps: Sequence[Array]) -> Iterator[Array]:
    """For each feature map, how much each place adds to `weights @ vector`, beyond an average one.

    `taps` are the further outputs of `PooledNetwork.outputs` for one image.
    """
    start = 0
    for pooled, features in zip(taps[::2], taps[1::2], strict=True):
        own = weights[start : start + pooled.size].reshape(pooled.shape[1:]).astype(np.float32)
        start += pooled.size
        cells, side = pooled.shape[-1], features.shape[-1]
        window, stride = grid_window(side) if cells > 1 else (side, 1)
        offsets = np.arange(side) - stride * np.arange(cells)[:, None]
        cover = ((offsets >= 0) & (offsets < window)) / window
        each = np.tensordot(own, features[0], (0, 0))
        each -= each.mean(axis=(2, 3), keepdims=True)
        yield np.einsum("ijyx,iy,jx->yx", each, cover, cover)
