"""Finding the same picture twice, though it was resized, compressed again or brightened."""

from collections.abc import Hashable, Sequence

import numpy as np

from dxkit.arrays import Array
from dxkit.items.embedder import THUMBNAIL, Sight

LIKENESS = 0.9
"""The least correlation between the fine detail of two copies."""
APART = 8
"""How many times nearer than pictures usually come to each other two copies must be."""
MOST_COPIES = 5
BLOCK = 1024


def picture_marks(cases: Sequence[Sequence[Sight]]) -> list[list[Hashable]]:
    """For each case, marks that it shares with the cases that have a copy of its picture."""
    marks: list[list[Hashable]] = [[sight.digest for sight in case] for case in cases]
    distinct = {sight.digest: sight for case in cases for sight in case}
    digests = list(distinct)
    if len(digests) < 2:
        return marks
    shared: dict[str, list[Hashable]] = {}
    for pair in near_copies(thumbnails([sight.thumbnail for sight in distinct.values()])):
        for n in pair:
            shared.setdefault(digests[n], []).append(pair)
    return [own + [pair for one in own for pair in shared.get(str(one), ())] for own in marks]


def thumbnails(stored: Sequence[bytes]) -> Array:
    flat = np.frombuffer(b"".join(stored), np.uint8)
    return flat.reshape(-1, THUMBNAIL, THUMBNAIL).astype(np.float32)


def near_copies(small: Array) -> list[tuple[int, int]]:
    """Pairs whose detail agrees. The broad shapes are left out: all chests share those."""
    around = small[:, :-2, 1:-1] + small[:, 2:, 1:-1] + small[:, 1:-1, :-2] + small[:, 1:-1, 2:]
    detail = (small[:, 1:-1, 1:-1] - around / 4).reshape(len(small), -1)
    detail = np.sign(detail) * np.sqrt(abs(detail).clip(0.5) - 0.5)  # or borders would dominate
    detail /= np.maximum(np.linalg.norm(detail, axis=1, keepdims=True), 1e-6)
    pairs, usual = [], []
    for start in range(0, len(detail), BLOCK):
        likeness = detail[start : start + BLOCK] @ detail[: start + BLOCK].T
        np.fill_diagonal(likeness[:, start:], 0)
        # Not the very nearest, which is a copy of every picture if the whole set was copied.
        rank = min(MOST_COPIES, likeness.shape[1] - 1)
        usual += np.sort(likeness[:64], axis=1)[:, -1 - rank].tolist()
        rows, columns = np.nonzero(likeness > LIKENESS)
        if len(rows) <= MOST_COPIES * len(likeness):  # more, and the pictures are simply plain
            pairs += [(likeness[a, b], b, start + a) for a, b in zip(rows, columns, strict=True)]
    least = 1 - (1 - np.median(usual)) / APART
    return [(int(a), int(b)) for alike, a, b in pairs if a < b and alike > least]
