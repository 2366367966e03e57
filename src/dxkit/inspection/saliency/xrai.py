"""XRAI (Kapishnikov et al. 2019): attributions, ranked by region."""

import numpy as np
from scipy import ndimage, sparse
from skimage.morphology import disk
from skimage.segmentation import felzenszwalb
from skimage.transform import resize

from dxkit.core.arrays import Array

SCALES = (50, 100, 150, 250, 500, 1200)
SIDE = 224
RADIUS = 5
LEAST_NEW_PIXELS = 50


def segments(pixels: Array) -> sparse.csr_array:
    """Overlapping regions at six scales, each grown a little, as (regions, pixels)."""
    shape = pixels.shape[:2]
    unit = 2 * (pixels - pixels.min()) / max(np.ptp(pixels), 1e-9) - 1
    if shape != (SIDE, SIDE):
        unit = resize(unit, (SIDE, SIDE), 3, "constant", preserve_range=True, anti_aliasing=True)
    places, members = np.arange(shape[0] * shape[1]).reshape(shape), []
    for scale in SCALES:
        numbered = felzenszwalb(unit, scale, sigma=0.8, min_size=150)
        numbered = resize(numbered, shape, 0, preserve_range=True, anti_aliasing=False).astype(int)
        for number, box in enumerate(ndimage.find_objects(numbered + 1)):
            if box is not None:  # growing only its own box is what makes this quick
                box = tuple(slice(max(0, one.start - RADIUS), one.stop + RADIUS) for one in box)
                grown = ndimage.binary_dilation(numbered[box] == number, disk(RADIUS))
                members.append(places[box][grown])
    starts = np.cumsum([0, *map(len, members)])
    entries = np.ones(starts[-1]), np.concatenate(members), starts
    return sparse.csr_array(entries, shape=(len(members), places.size))


def xrai(attributions: Array, regions: sparse.csr_array) -> Array:
    """Paint the region whose unpainted pixels have the highest mean, and repeat.

    Each region's sum and size are kept up to date from the pixels just painted.
    """
    values, by_pixel = attributions.ravel(), regions.T.tocsr()
    sums, sizes = regions @ values, regions.sum(axis=1)
    heat = np.full(len(values), np.nan)
    while (open_regions := sizes >= LEAST_NEW_PIXELS).any():
        gains = np.where(open_regions, sums / np.maximum(sizes, 1), -np.inf)
        best = gains.argmax()
        own = regions.indices[regions.indptr[best] : regions.indptr[best + 1]]
        fresh = own[np.isnan(heat[own])]
        heat[fresh], touched = gains[best], by_pixel[fresh]
        sums, sizes = sums - values[fresh] @ touched, sizes - touched.sum(axis=0)
    if (rest := np.isnan(heat)).any():
        heat[rest] = values[rest].mean()
    return heat.reshape(attributions.shape)
