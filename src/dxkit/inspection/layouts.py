"""Laying points out in a plane.

UMAP (McInnes, Healy and Melville 2018) is written here in NumPy because umap-learn compiles
for far longer than a cohort takes to lay out.
"""

import numpy as np
from scipy import sparse
from scipy.optimize import curve_fit
from sklearn.decomposition import PCA
from sklearn.manifold import TSNE
from sklearn.neighbors import NearestNeighbors

from dxkit.core.arrays import Array

NEIGHBOURS = 50
MIN_DISTANCE = 0.5
PERPLEXITY = 30
EPOCHS = 200
NEGATIVES = 5


def tsne(x: Array, seed: int) -> Array:
    perplexity = min(PERPLEXITY, (len(x) - 1) / 3)
    start = 1e-4 * _start(x, seed)
    return TSNE(perplexity=perplexity, init=start, max_iter=500, angle=0.7).fit_transform(x)


def umap(x: Array, seed: int) -> Array:
    """Each epoch samples edges by their weight and moves all points at once."""
    random = np.random.default_rng(seed)
    graph = fuzzy_graph(x, min(NEIGHBOURS, len(x))).tocoo()
    a, b = _curve()
    points = 3 * _start(x, seed) @ np.array([1, 1j])  # complex, so that a point is one number

    def total(where: Array, moves: Array) -> Array:
        real, imaginary = (
            np.bincount(where, p.clip(-4, 4), len(x)) for p in (moves.real, moves.imag)
        )
        return real + 1j * imaginary

    for epoch in range(EPOCHS):
        drawn = random.random(graph.nnz) < graph.data
        head, tail = graph.row[drawn], graph.col[drawn]
        gap = points[head] - points[tail]
        square = gap.real**2 + gap.imag**2 + 1e-9
        power = a * square**b
        pull = -2 * b * power / (square * (1 + power)) * gap
        pushed = head.repeat(NEGATIVES)
        gap = points[pushed] - points[random.integers(len(x), size=len(pushed))]
        square = gap.real**2 + gap.imag**2
        push = 2 * b / ((0.001 + square) * (1 + a * square**b)) * gap
        # Moves that are summed overshoot where moves made one by one would not: take a quarter.
        rate = (1 - epoch / EPOCHS) / 4
        points += rate * (total(head, pull) - total(tail, pull) + total(pushed, push))
    return np.column_stack([points.real, points.imag])


def fuzzy_graph(x: Array, neighbours: int) -> sparse.csr_array:
    """UMAP's graph. `neighbours` counts the point itself."""
    distances, near = NearestNeighbors(n_neighbors=neighbours - 1).fit(x).kneighbors()
    nearest = np.where(distances > 0, distances, distances.max(axis=1, keepdims=True)).min(axis=1)
    beyond = np.maximum(distances - nearest[:, None], 0)
    low, high = np.full(len(x), -20.0), np.full(len(x), 20.0)
    for _ in range(30):  # find each point's log bandwidth by bisection
        middle = (low + high) / 2
        weights = np.exp(-beyond / np.exp(middle)[:, None])
        wide = weights.sum(axis=1) > np.log2(neighbours)
        low, high = np.where(wide, low, middle), np.where(wide, middle, high)
    rows = np.arange(len(x)).repeat(near.shape[1])
    graph = sparse.csr_array((weights.ravel(), (rows, near.ravel())), shape=(len(x), len(x)))
    return graph + graph.T - graph * graph.T


def _curve() -> Array:
    distance = np.linspace(0, 3, 300)
    closeness = np.exp(-np.maximum(distance - MIN_DISTANCE, 0))
    return curve_fit(lambda d, a, b: 1 / (1 + a * d ** (2 * b)), distance, closeness)[0]


def _start(x: Array, seed: int) -> Array:
    """The first two principal components, with enough noise to part identical points."""
    noisy = x + np.random.default_rng(seed).normal(0, 1e-4, (len(x), 1))
    plane = PCA(2, random_state=seed).fit_transform(np.pad(noisy, ((0, 0), (0, 1))))
    plane += np.random.default_rng(seed).normal(0, 1e-3 * plane.std(), plane.shape)
    return plane / plane[:, 0].std()


LAYOUTS = {"umap": umap, "tsne": tsne}
