"""Fitted heads as plain arrays, which need only NumPy to predict.

A model file holds these, so it does not depend on the libraries that did the fitting.
Calling a scorer on (cases, features) gives log probabilities, up to a constant for each case.
"""

import msgspec
import numpy as np

from dxkit.arrays import Array
from dxkit.io.telemetry import silence

TINY = 1e-12


class Linear(msgspec.Struct, frozen=True, tag="linear"):
    weights: Array
    bias: Array

    def __call__(self, x: Array) -> Array:
        return x @ self.weights + self.bias


class Kernel(msgspec.Struct, frozen=True, tag="kernel"):
    """A linear model on Gaussian similarities to some landmarks."""

    landmarks: Array
    gamma: float
    linear: Linear

    def __call__(self, x: Array) -> Array:
        return self.linear(similarities(x, self.landmarks, self.gamma))


def similarities(x: Array, landmarks: Array, gamma: float) -> Array:
    x, landmarks = x.astype(float), landmarks.astype(float)
    squares = (x * x).sum(axis=1)[:, None] + (landmarks * landmarks).sum(axis=1)
    return np.exp(-gamma * (squares - 2 * x @ landmarks.T))


class Trees(msgspec.Struct, frozen=True, tag="trees"):
    """The sum of `base` and one leaf of each tree. Nodes of all trees share the arrays."""

    roots: Array
    feature: Array
    """Negative at a leaf."""
    threshold: Array
    children: Array
    """Shape (nodes, 2): the next node for a value at most the threshold, and above it."""
    values: Array
    base: Array
    logarithmic: bool
    """Whether the sum is a log probability already, or a probability."""

    def __call__(self, x: Array) -> Array:
        step = max(1, 200_000 // len(self.roots))
        total = np.concatenate([self._sum(x[n : n + step]) for n in range(0, len(x), step)])
        return total if self.logarithmic else np.log(total + TINY)

    def _sum(self, x: Array) -> Array:
        node = np.tile(self.roots, len(x))
        start = np.repeat(np.arange(len(x)) * x.shape[1], len(self.roots))
        cells, children = x.ravel(), self.children.ravel()
        walking = np.flatnonzero(self.feature[node] >= 0)
        for _ in range(len(self.feature)):  # bounded, even if a damaged file holds a cycle
            if not len(walking):
                break
            at = node[walking]
            above = cells[start[walking] + self.feature[at]] > self.threshold[at]
            node[walking] = at = children[2 * at + above]
            walking = walking[self.feature[at] >= 0]
        leaves = self.values[node.reshape(len(x), -1)]
        return self.base + leaves.sum(axis=1, dtype=float)


class Onnx(msgspec.Struct, frozen=True, dict=True, tag="onnx"):
    """Any other scikit-learn classifier, as an ONNX graph."""

    graph: Array
    logarithmic: bool
    sign: float = 1.0
    """-1 where the converter gives the decision function of the first of two classes."""

    def __call__(self, x: Array) -> Array:
        if "session" not in vars(self):
            silence()
            import onnxruntime

            options = onnxruntime.SessionOptions()
            options.log_severity_level = 4
            vars(self)["session"] = onnxruntime.InferenceSession(
                self.graph.tobytes(), options, providers=["CPUExecutionProvider"]
            )
        output = vars(self)["session"].run(None, {"X": x})[1].astype(float)
        if self.logarithmic and output.shape[1] <= 2:
            output = self.sign * output[:, -1]
        return as_scores(output, self.logarithmic)


def as_scores(output: Array, logarithmic: bool) -> Array:
    """Scores from a classifier's probabilities, or from its decision function."""
    if not logarithmic:
        return np.log(np.nan_to_num(output).clip(TINY, 1))
    output = output.reshape(len(output), -1)
    return np.hstack([-output, output]) / 2 if output.shape[1] == 1 else output


Scorer = Linear | Kernel | Trees | Onnx
