"""A pre-trained network with its normalisation and pooling. Importing this loads torch."""

import torch
from torch import Tensor, nn

from dxkit.core.errors import InputError
from dxkit.images.encoders.backbones import Transformers, load_body
from dxkit.images.encoders.pooling import grid_window
from dxkit.images.encoders.weights import Encoder, Learned

GRID_CHANNELS = 512
GRID_DEPTHS = 3


class PooledNetwork(nn.Module):
    """Maps pixels of shape (images, size, size, 3), from 0 to 255, to vectors.

    Radiographs are unlike the photographs that these networks learned from, so the last
    layer, which is the most specialised, describes them worst. `depths` pooling joins:

    - the mean of every channel at several depths, for texture;
    - a 3 x 3 grid of the deeper narrow stages, for where things are.
    """

    def __init__(self, encoder: Encoder) -> None:
        super().__init__()
        self.encoder, self.body = encoder, load_body(encoder)
        normal = self.body.normal
        self.mean = nn.Buffer(255.0 * torch.tensor(normal.mean).view(1, -1, 1, 1))
        self.std = nn.Buffer(255.0 * torch.tensor(normal.deviation).view(1, -1, 1, 1))
        self.eval().requires_grad_(False)
        self._last_is_mean = False
        example = 255 * torch.rand(1, *encoder.shape, 3, generator=torch.Generator().manual_seed(0))
        self.width = self._measure_width(example)
        if encoder.width not in (0, self.width) and isinstance(self.body, Transformers):
            self.body.every_block = False
            self.width = self._measure_width(example)
        if encoder.pooling == "last":
            vector, features = self.body.last(self._normalised(example))
            same = features.ndim == 4 and features.shape[1] == self.width
            self._last_is_mean = same and torch.allclose(vector, features.mean((2, 3)), atol=1e-4)

    def _measure_width(self, example: Tensor) -> int:
        """The length of a vector, from two passes that must agree."""
        name, size = self.encoder.name, self.encoder.size
        try:
            first, second = self(example), self(example)
        except (RuntimeError, AssertionError, ValueError) as error:
            raise InputError(f"The encoder `{name}` cannot take {size} pixels: {error}") from None
        if (first - second).norm() > 1e-5 * first.norm():
            raise InputError(
                f"The encoder `{name}` gives another vector each time that it sees the same image, "
                "as a masked autoencoder does. Choose another, or a fine-tuned form of it."
            )
        return first.shape[1]

    def _normalised(self, pixels: Tensor) -> Tensor:
        planes = pixels.permute(0, 3, 1, 2)[:, : self.mean.shape[1]]
        return ((planes.flip(1) if self.body.normal.blue_first else planes) - self.mean) / self.std

    def forward(self, pixels: Tensor) -> Tensor:
        return self.outputs(pixels)[0]

    def outputs(self, pixels: Tensor) -> tuple[Tensor, ...]:
        """The vectors; then each part of them, followed by the feature map that it averages."""
        batch = self._normalised(pixels)
        if self.encoder.pooling == "last":
            vector, features = self.body.last(batch)
            return (vector, vector[..., None, None], features) if self._last_is_mean else (vector,)
        wide, stages = self.body.stages(batch)
        narrow = [stage for stage in stages if stage.shape[1] <= GRID_CHANNELS][-GRID_DEPTHS:]
        taps = [(one.mean((2, 3), keepdim=True), one) for one in wide]
        # Plain pooling, which every runtime does quickly.
        taps += [
            (nn.functional.avg_pool2d(one, *grid_window(int(one.shape[-1]))), one) for one in narrow
        ]
        vector = torch.cat([pooled.flatten(1) for pooled, _ in taps], dim=1)
        return vector, *(tensor for tap in taps for tensor in tap)

    def learned(self, how: str, digests: list[str]) -> Learned:
        """The layers that differ from the public weights, or may."""
        before = self.encoder.learned
        now = {name: p for name, p in self.body.named_parameters() if p.requires_grad}
        if before is None:
            return Learned.of(now, how, digests)
        return Learned.of(
            before.state() | now, f"{before.how}, then {how}", [*before.seen, *digests]
        )
