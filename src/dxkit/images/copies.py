"""Finding the same image twice, though it was resized, compressed again or brightened."""

from collections.abc import Hashable, Sequence

import numpy as np

from dxkit.core.arrays import Array, blocks
from dxkit.images.embedder import THUMBNAIL, ImageMetadata

LEAST_CORRELATION = 0.9
"""The least correlation between the fine detail of two copies."""
APART = 3
"""At least so many times nearer must two copies be to each other than to the rest."""
MOST_COPIES = 5
LEAST_IMAGES = 8
BLOCK = 1024


def image_fingerprints(cases: Sequence[Sequence[ImageMetadata]]) -> list[list[Hashable]]:
    """For each case, fingerprints that it shares with the cases that have a copy of its image."""
    fingerprints: list[list[Hashable]] = [[metadata.digest for metadata in case] for case in cases]
    distinct = {metadata.digest: metadata for case in cases for metadata in case}
    digests = list(distinct)
    if len(digests) < LEAST_IMAGES:
        return fingerprints
    shared: dict[str, list[Hashable]] = {}
    for pair in near_copies(thumbnails([metadata.thumbnail for metadata in distinct.values()])):
        for n in pair:
            shared.setdefault(digests[n], []).append(pair)
    return [
        own + [pair for one in own for pair in shared.get(str(one), ())] for own in fingerprints
    ]


def thumbnails(stored: Sequence[bytes]) -> Array:
    flat = np.frombuffer(b"".join(stored), np.uint8)
    return flat.reshape(-1, THUMBNAIL, THUMBNAIL).astype(np.float32)


def near_copies(small: Array) -> list[tuple[int, int]]:
    """Pairs whose detail agrees. The broad shapes are left out: all chests share those."""
    around = small[:, :-2, 1:-1] + small[:, 2:, 1:-1] + small[:, 1:-1, :-2] + small[:, 1:-1, 2:]
    detail = (small[:, 1:-1, 1:-1] - around / 4).reshape(len(small), -1)
    detail = np.sign(detail) * np.sqrt(abs(detail).clip(0.5) - 0.5)  # or borders would dominate
    detail /= np.maximum(np.linalg.norm(detail, axis=1, keepdims=True), 1e-6)
    best: list[tuple[float, int, int]] = []
    for start in range(0, len(detail), BLOCK):
        correlation = detail[start : start + BLOCK] @ detail[: start + BLOCK].T
        rows, columns = np.nonzero(correlation > LEAST_CORRELATION)
        earlier = columns < start + rows
        if earlier.sum() <= MOST_COPIES * len(correlation):  # more, and the images are simply plain
            pairs = zip(rows[earlier].tolist(), columns[earlier].tolist(), strict=True)
            best += [(correlation[a, b], b, start + a) for a, b in pairs]
    # Not the very nearest others, which may be further copies.
    rank = -2 - min(MOST_COPIES, len(detail) // 4)
    suspects = np.unique([pair[1:] for pair in best]).astype(int)
    others, sample = np.zeros(len(detail)), np.arange(0, len(detail), max(1, len(detail) // 64))
    for block in blocks(np.r_[sample, suspects]):
        others[block] = np.partition(detail[block] @ detail.T, rank, axis=1)[:, rank]
    # The more alike all the images are, the likelier it is that two come close by chance.
    room = (1 - others.clip(np.median(others[sample]), 1)) ** 2.5 / APART - 1e-4
    return [(a, b) for alike, a, b in best if 1 - alike < room[[a, b]].min()]
