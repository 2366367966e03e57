"""Synthetic chest radiographs, with reports, a simulated reader and a biomarker."""

from pathlib import Path

import numpy as np
import pandas as pd
from PIL import Image
from scipy import ndimage

from dxkit.core.arrays import Array
from dxkit.datasets.drawing import ellipse, texture

SHAPE = (160, 160)
REPORTS = {
    False: ("The lungs are clear. No effusion.", "No focal consolidation or pneumothorax."),
    True: ("Patchy consolidation. No effusion.", "No pneumothorax, but a new opacity."),
}


def chest(
    random: np.random.Generator, opacity: float = 0, oedema: float = 0
) -> tuple[Array, Array]:
    """Greys, and a mask with 1 for lung and 2 for heart. Both signs run from 0 to about 1."""
    x, y, wide = random.normal([0, 0, 1], [0.04, 0.04, 0.06])
    lungs = np.minimum(
        *(ellipse(SHAPE, (y, x + s * 0.37 * wide), (0.68, 0.29 * wide)) for s in (-1, 1))
    )
    heart = (
        ellipse(SHAPE, (y + 0.3, x + 0.1), (0.25, random.normal(0.26 + 0.09 * oedema, 0.025))) < 1
    )
    belly = ellipse(SHAPE, (y + 1.15, x), (0.65, 1.4)) < 1
    mask = np.where(heart, 2, (lungs < 1) & ~belly).astype(np.uint8)
    ribs = np.sin(26 * np.sqrt(ellipse(SHAPE, (y + 2.2, x), (1, 1.1)))) > 0.45
    signs = 45 * oedema * np.exp(-ellipse(SHAPE, (y + 0.1, x), (0.5, 0.55)))
    spot = (y + random.uniform(-0.35, 0.2), x + random.choice([-0.42, 0.42]) * wide)
    signs = signs + 70 * opacity * np.exp(-ellipse(SHAPE, spot, random.uniform(0.1, 0.2)))
    inside = (
        55
        + 18 * ribs
        + 5 * texture(random, SHAPE, 1.5)
        + signs * (1 + 0.3 * texture(random, SHAPE, 2))
    )
    body = 150 * (ellipse(SHAPE, (y + 0.2, x), (1.35, 0.86 * wide)) < 1) + 35 * (heart | belly) + 15
    greys = ndimage.gaussian_filter(np.where(mask == 1, inside, body), 1.2)
    greys = greys * random.uniform(0.85, 1.15) + random.normal(0, 3, SHAPE)
    return greys.clip(0, 255).astype(np.uint8), mask


def _save(folder: Path, name: str, pixels: Array) -> str:
    Image.fromarray(pixels).save(folder / f"{name}.png")
    return f"{folder.name}/{name}.png"


def pneumonia_cohort(folder: Path, size: int, seed: int) -> pd.DataFrame:
    """A third have an opacity. Some reports are wrong, and so are some of the reader's calls."""
    random, rows, names = np.random.default_rng(seed), [], ("normal", "pneumonia")
    for number in range(size):
        ill, patient = number % 3 == 0, f"synthetic-{seed}-{number:03}"
        greys = chest(random, opacity=ill * random.uniform(0.3, 1))[0]
        rows.append(
            {
                "patient": patient,
                "image": _save(folder, patient, greys),
                "label": names[ill],
                "sex": random.choice(["F", "M"]),
                "simulated reader": names[ill != (random.random() < 0.15)],
                "report": random.choice(REPORTS[ill != (random.random() < 0.1)]),
            }
        )
    return pd.DataFrame(rows)


def biomarker_cohort(folder: Path, size: int, seed: int) -> pd.DataFrame:
    """The heart and the haze grow with NT-proBNP, whose assay runs from 50 to 20,000 pg/mL."""
    random, rows = np.random.default_rng(seed), []
    for number in range(size):
        oedema, patient = random.beta(1.3, 1.8), f"synthetic-{seed}-{number:03}"
        greys, mask = chest(random, oedema=oedema)
        level = round(10 ** random.normal(1.6 + 2.6 * oedema, 0.3))
        rows.append(
            {
                "patient": patient,
                "image": _save(folder, patient, greys),
                "mask": _save(folder, f"{patient}-mask", mask),
                "NTproBNP": "<50" if level < 50 else ">20000" if level > 20_000 else str(level),
            }
        )
    return pd.DataFrame(rows)
