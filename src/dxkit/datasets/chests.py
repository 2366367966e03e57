"""Synthetic chest CT with the five patterns of tuberculosis."""

from pathlib import Path

import numpy as np
import pandas as pd

from dxkit.core.arrays import Array
from dxkit.datasets.drawing import ellipse, texture
from dxkit.io.nifti import as_nifti
from dxkit.io.volume import Volume

SHAPE = (48, 88, 88)
SPACING_MM = (6.0, 4.0, 4.0)
PATTERNS = ("infiltrative", "focal", "tuberculoma", "miliary", "fibro-cavernous")


def chest(random: np.random.Generator, pattern: str) -> tuple[Volume, Array]:
    """Hounsfield units, and where the lungs truly are."""
    wide = random.normal(1, 0.05)
    lungs = (
        np.minimum(
            *(ellipse(SHAPE, (0, 0, s * 0.42 * wide), (0.85, 0.48, 0.3 * wide)) for s in (-1, 1))
        )
        < 1
    )
    body = ellipse(SHAPE, (0, 0, 0), (9, 0.68, 0.88 * wide)) < 1
    spine = ellipse(SHAPE, (0, 0.42, 0), (9, 0.1, 0.1)) < 1
    density = _disease(random, pattern, wide).clip(0, 1)
    hu = np.where(lungs, -850 + 880 * density, np.where(body, 30 + 500 * spine, -1000))
    hu = hu + random.normal(0, 20, SHAPE)
    affine = np.array([[0, 0, -1, 0], [0, -1, 0, 0], [1, 0, 0, 0], [0, 0, 0, 1.0]]) * [
        *SPACING_MM,
        1,
    ]
    return Volume(hu.astype(np.int16), affine), lungs


def _disease(random: np.random.Generator, pattern: str, wide: float) -> Array:
    """From 0 for healthy lung to 1 for solid."""
    centre = (
        random.uniform(0, 0.45),
        random.uniform(-0.12, 0.12),
        random.choice([-0.42, 0.42]) * wide,
    )
    near, grain = ellipse(SHAPE, centre, random.uniform(0.11, 0.17)), texture(random, SHAPE, 0.7)
    vessels = 0.25 * (texture(random, SHAPE, 1) > 2)
    if pattern == "infiltrative":
        return vessels + np.exp(-near / 4) * (0.7 + 0.2 * grain)
    if pattern == "focal":
        return vessels + 0.8 * (near < 4) * (grain > 1.2)
    if pattern == "tuberculoma":
        return vessels + (near < 0.7)
    if pattern == "miliary":
        return vessels + 0.55 * (grain > random.uniform(1.7, 2.3))
    return (
        vessels
        + ((near > 0.6) & (near < 1.5))
        + 0.6 * (near > 1.5) * (near < 6) * (abs(grain) < 0.15)
    )


def ct_cohort(folder: Path, size: int, seed: int) -> pd.DataFrame:
    random, rows = np.random.default_rng(seed), []
    for number in range(size):
        pattern, patient = PATTERNS[number % len(PATTERNS)], f"synthetic-{number:03}"
        volume = chest(random, pattern)[0]
        (folder / f"{patient}.nii.gz").write_bytes(as_nifti(volume.voxels, volume))
        rows.append({"patient": patient, "label": pattern, "ct": f"{folder.name}/{patient}.nii.gz"})
    return pd.DataFrame(rows)
