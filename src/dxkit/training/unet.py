"""Training a U-Net. Importing this loads torch."""

from collections.abc import Callable, Sequence

import numpy as np
import torch
from scipy import ndimage
from torch import Tensor

from dxkit.core.arrays import Array
from dxkit.core.errors import InputError
from dxkit.images.encoders import weights
from dxkit.images.encoders.backbones import load_body
from dxkit.images.encoders.weights import Encoder
from dxkit.images.segmentation.segmenter import Structure, pieces
from dxkit.images.segmentation.unet import UNet, segmentation_loss
from dxkit.io.planes import fit_mask
from dxkit.nn import augment
from dxkit.nn.folding import FoldedNetwork, unfreeze
from dxkit.nn.loop import Training

ANATOMY_SIZE = 160
PATCH = 96
OBJECT_PIXELS = 24
"""Larger objects are shrunk to this diameter, so that a patch holds some with their setting."""
BATCH = 8
RATE, BACKBONE_RATE = 6e-3, 4e-4


def plan(masks: Sequence[Array]) -> tuple[int, float]:
    """The `size` and `scale` of a segmenter: whether these masks show anatomy, or objects.

    Anatomy is a few pieces that lie in about the same place in every image.
    """
    if not masks:
        return ANATOMY_SIZE, 1.0
    usual = np.mean([fit_mask(mask, (32, 32)) > 0 for mask in masks], axis=0)
    if (usual[usual > 0.5].sum() / max(usual.sum(), 1e-9)) > 0.4:
        return ANATOMY_SIZE, 1.0
    areas = [np.bincount(ndimage.label(mask)[0].ravel())[1:] for mask in masks]
    diameter = np.sqrt(np.median([np.median(own) for own in areas if len(own)] or np.ones(1)))
    return 0, min(1.0, round(OBJECT_PIXELS / float(diameter), 3))


def describe(masks: Sequence[Array], structures: int) -> list[Structure]:
    described = []
    for number in range(1, structures + 1):
        shares = [float((mask == number).mean()) for mask in masks]
        # Not the extremes, because some training masks are wrong too.
        least, most = np.quantile(shares, [0.01, 0.99]).tolist()
        counts = [pieces(mask == number) for mask in masks]
        described.append(Structure(least, most, int(np.quantile(counts, 0.98, method="higher"))))
    return described


def train_unet(
    example: Callable[[np.random.Generator], Array],
    structures: int,
    anatomy: bool,
    encoder: Encoder,
    steps: int,
    seed: int,
    where: str,
    precision: str,
) -> tuple[str, dict[str, object], dict[str, Tensor]]:
    """The architecture, its arguments and the weights.

    `example` draws an image as working pixels, with its mask as a last channel.
    """
    folder = weights.locate(encoder)
    body = load_body(encoder).model
    if not (weights.is_timm(folder) and hasattr(body, "forward_intermediates")):
        raise InputError("A U-Net needs a convolutional timm encoder, such as a ResNet.")
    device, random = torch.device(where), np.random.default_rng(seed)
    network = UNet(body.requires_grad_(False), structures, anatomy)
    unfreeze(body, 0.7 if anatomy else 1)
    folded = FoldedNetwork(network, PATCH, device, precision)

    def loss() -> Tensor:
        chosen = [example(random) for _ in range(BATCH)]
        batch = torch.tensor(np.stack(chosen if anatomy else [_patch(x, random) for x in chosen]))
        batch, amounts = batch.to(device), augment.draw(random, BATCH)
        pixels, masks = batch[..., :-1].float(), batch[..., -1].long()
        if anatomy:
            layers = torch.nn.functional.one_hot(masks, structures + 1)
            moved = augment.move(torch.cat([pixels, layers], dim=3), amounts)
            pixels, masks = moved[..., :3], moved[..., 3:].argmax(dim=3)
        return segmentation_loss(folded(augment.expose(pixels, amounts)), masks)

    decoder = [p for name, p in network.named_parameters() if not name.startswith("body.")]
    training = Training([(body.parameters(), BACKBONE_RATE), (decoder, RATE)], steps, 0.01, 0.05)
    for _ in training.watched(loss, "Training the U-Net"):
        pass
    config = weights.read_config(folder)
    return config["architecture"], config.get("model_args", {}), network.state_dict()


def _patch(example: Array, random: np.random.Generator) -> Array:
    """A random square, turned and mirrored at random. Half are drawn to hold an object."""
    short = [(0, max(0, PATCH - side)) for side in example.shape[:2]]
    example = np.pad(example, [*short, (0, 0)], "symmetric")
    room = np.array(example.shape[:2]) - PATCH
    corner = random.integers(room + 1)
    if random.random() < 0.5 and len(marked := np.argwhere(example[..., -1])):
        corner = (random.choice(marked) - random.integers(PATCH, size=2)).clip(0, room)
    patch = example[corner[0] : corner[0] + PATCH, corner[1] : corner[1] + PATCH]
    return np.rot90(patch[:: random.choice([-1, 1])], int(random.integers(4)))
