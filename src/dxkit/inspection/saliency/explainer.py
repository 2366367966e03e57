"""Explaining one case's images: which items decided, and where in them."""

from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import cached_property, partial
from typing import Any

import numpy as np
from PIL import Image

from dxkit.core.arrays import Array
from dxkit.core.machine import Machine
from dxkit.features.inputs import Matrix
from dxkit.images.encoders.pooling import spread_back
from dxkit.images.encoding import Encoding
from dxkit.images.preparation.item import Item
from dxkit.images.runtime import Runtime, find_device, open_runtime
from dxkit.inspection.saliency.target import Target
from dxkit.io.sources import Source
from dxkit.models.pipeline import Pipeline

SHOWN_ITEMS = 3
QUICK_SIDE = 56
BLUR = 1 / 20
"""Of the side. Early layers are fine-grained, and single places in them are noise."""
OCCLUSION_STEPS = 8


@dataclass
class Explained:
    item: Item
    heat: Array
    """Covers the item's box. Higher speaks more for the class."""
    method: str
    share: float
    """The log odds that this item adds, beside the case's others."""


@dataclass
class Explainer:
    """For one column of images."""

    pipeline: Pipeline
    name: str
    encoding: Encoding
    machine: Machine
    method: str

    def __call__(
        self,
        sources: Sequence[Source],
        case: Mapping[str, Matrix],
        label: int,
        most: int = SHOWN_ITEMS,
    ) -> tuple[list[Explained], dict[str, float]]:
        """The items that speak most for the class, with their saliency; and every item's share."""
        if self.pipeline.branches[self.name].ensemble.scaler is None:
            return [], {}
        items = []
        for number, source in enumerate(sources, 1):
            for item in self.encoding.prepare(source, source.load(), self.machine).items:
                parts = [f"image {number}"] * (len(sources) > 1) + [item.title] * bool(item.title)
                item.title = ", ".join(parts)
                items.append(item)
        if not items:
            return [], {}
        vectors = self._runtime([item.pixels for item in items], "f32")
        target = Target(self.pipeline, case, self.name, self.encoding.preparation, label)
        shares, explained = target.shares(vectors), []
        for n in np.argsort(-shares, kind="stable")[:most]:
            heat, method = self._heat(items[n].pixels, target, vectors, n)
            explained.append(Explained(items[n], heat, method, float(shares[n])))
        return explained, {item.title: float(one) for item, one in zip(items, shares, strict=True)}

    def _heat(self, pixels: Array, target: Target, vectors: Array, n: int) -> tuple[Array, str]:
        def replaced(vector: Array) -> Array:
            return np.vstack([vectors[:n], vector, vectors[n + 1 :]])

        if target.is_smooth and self.method in ("xrai", "gradients"):
            integrate = partial(
                self._gradients.integrated, pixels, lambda v: target.gradient(replaced(v))[n]
            )
            if self.method == "gradients":
                return _blurred(integrate().sum(axis=2), BLUR / 4), "integrated gradients"
            from dxkit.inspection.saliency.xrai import segments, xrai

            with ThreadPoolExecutor(1) as pool:
                regions = pool.submit(segments, pixels)
                return xrai(integrate().max(axis=2), regions.result()), "XRAI"
        if target.is_smooth and (taps := self._runtime.outputs(pixels)[1:]):
            parts = spread_back(target.gradient(vectors)[n], taps)
            heat = sum(_resized(part * part.size, QUICK_SIDE) for part in parts)
            return _blurred(np.asarray(heat), BLUR), "activation map"
        return self._occluded(pixels, lambda vector: target(replaced(vector))), "occlusion"

    def _occluded(self, pixels: Array, value: Callable[[Array], float]) -> Array:
        """How far the value falls when a square is painted over, in grey or as empty."""
        side = len(pixels)
        starts = np.linspace(0, side - side // 4, OCCLUSION_STEPS - 1).astype(int)
        offsets = np.arange(side) - starts[:, None]
        spans = (offsets >= 0) & (offsets < side // 4)
        squares = (spans[:, None, :, None] & spans[None, :, None, :]).reshape(-1, side, side)
        is_grey = self.encoding.preparation.exposure_varies
        blank = pixels.mean(axis=(0, 1)) if is_grey else pixels.min(axis=(0, 1))
        covered = [pixels, *(np.where(one[..., None], blank, pixels) for one in squares)]
        whole, *others = map(value, self._runtime(covered, "f32"))
        falls = np.tensordot(whole - np.array(others), squares, 1)
        return _blurred(falls / np.maximum(squares.sum(axis=0), 1), BLUR / 2)

    @property
    def _runtime(self) -> Runtime:
        return open_runtime(self.encoding.encoder, self.machine.device, self.machine.jobs)

    @cached_property
    def _gradients(self) -> Any:
        from dxkit.inspection.saliency.gradients import Gradients

        encoding = self.encoding
        return Gradients(encoding.encoder, find_device(self.machine.device), encoding.precision)


def _resized(heat: Array, side: int) -> Array:
    image = Image.fromarray(heat.astype(np.float32))
    return np.asarray(image.resize((side, side), Image.Resampling.BILINEAR))


def _blurred(heat: Array, share: float) -> Array:
    places = np.arange(len(heat)) / len(heat)
    kernel = np.exp(-0.5 * ((places - places[:, None]) / share) ** 2)
    kernel /= kernel.sum(axis=1).max()  # not row by row, which would let the corners stand out
    return kernel @ heat @ kernel.T
