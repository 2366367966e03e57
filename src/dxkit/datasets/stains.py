"""Synthetic immunofluorescence of IgG and C3, in which neither stain is enough alone."""

from pathlib import Path

import numpy as np
import pandas as pd
from PIL import Image

from dxkit.core.arrays import Array
from dxkit.datasets.drawing import ellipse, texture

SHAPE = (128, 128)
BRIGHTNESS = {"non-membranous": (450, 500), "early": (1100, 500), "late": (1100, 1150)}
"""Of IgG and of C3. IgG tells the first class from the others, and C3 the last."""


def field(random: np.random.Generator, brightness: float) -> tuple[Array, Array]:
    """Counts of 12 bits on an uneven background, and the mask of one or two glomeruli."""
    mask = np.zeros(SHAPE, bool)
    for side in random.permutation([-0.48, 0.48])[: random.integers(1, 3)]:
        centre = random.permutation([side, random.uniform(-0.5, 0.5)])
        mask |= ellipse(SHAPE, centre, random.uniform(0.25, 0.38, 2)) < 1
    loops = np.exp(-2 * texture(random, SHAPE, 2) ** 2)
    background = random.uniform(150, 1300) + 30 * texture(random, SHAPE, 25)
    counts = background + mask * brightness * (0.45 + loops) + random.normal(0, 35, SHAPE)
    return counts.clip(0, 4095).astype(np.uint16), mask


def stain_cohort(folder: Path, size: int, seed: int) -> pd.DataFrame:
    """Two fields of each stain for each patient. Every fourteenth lacks C3."""
    random, rows = np.random.default_rng(seed), []
    for number in range(size):
        label, patient = list(BRIGHTNESS)[number % 3], f"synthetic-{number:03}"
        levels = BRIGHTNESS[label] * random.lognormal(0, 0.24, 2)
        grade = int(np.clip(levels[0] / 450 + random.normal(0, 0.7), 0, 3))
        rows.append(row := {"patient": patient, "label": label, "grade": grade})
        for stain, level in list(zip(("IgG", "C3"), levels, strict=True))[: 1 + (number % 14 > 0)]:
            for n in (1, 2):
                Image.fromarray(field(random, level)[0]).save(folder / f"{patient}-{stain}-{n}.tif")
            row[stain] = f"{folder.name}/{patient}-{stain}-*.tif"
    return pd.DataFrame(rows)


def outlined_fields(folder: Path, size: int, seed: int) -> pd.DataFrame:
    """Other patients' fields, with masks to train the U-Net on."""
    random, rows = np.random.default_rng(seed), []
    for number in range(size):
        counts, mask = field(random, random.uniform(250, 1600))
        Image.fromarray(counts).save(folder / (image := f"outlined-{number:03}.tif"))
        Image.fromarray(mask).save(folder / (outline := f"outlined-{number:03}-mask.png"))
        rows.append({"image": f"{folder.name}/{image}", "mask": f"{folder.name}/{outline}"})
    return pd.DataFrame(rows)
