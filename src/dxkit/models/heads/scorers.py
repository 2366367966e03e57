"""Fitted heads as plain arrays, which need only NumPy to predict.

A model file holds these, so it does not depend on the libraries that did the fitting.
Calling a scorer on (cases, features) gives log probabilities, up to a constant for each case.
"""

from typing import Literal

import msgspec
import numpy as np

from dxkit.core.arrays import Array
from dxkit.core.extras import import_extra

TINY = 1e-12


class Linear(msgspec.Struct, frozen=True, tag="linear"):
    weights: Array
    bias: Array

    def __call__(self, x: Array) -> Array:
        return x @ self.weights + self.bias

    def backward(self, x: Array, slopes: Array) -> Array:
        """The gradient for the features, from that for the scores."""
        return slopes @ self.weights.T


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


def nystroem_whitening(landmarks: Array, gamma: float) -> Array:
    """The matrix that turns `similarities` into features whose products approximate the kernel."""
    spectrum, axes = np.linalg.eigh(similarities(landmarks, landmarks, gamma))
    return axes[:, spectrum > 1e-6] / np.sqrt(spectrum[spectrum > 1e-6])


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
        step = max(1, 100_000 // len(self.roots))
        parts = (self.leaves(x[n : n + step]) for n in range(0, len(x), step))
        total = self.base + np.concatenate([part.sum(axis=0, dtype=float) for part in parts])
        return total if self.logarithmic else np.log(total + TINY)

    def leaves(self, x: Array) -> Array:
        """The value that each tree gives each case, of shape (trees, cases, outputs)."""
        node = np.repeat(self.roots, len(x)).astype(np.intp)
        start = np.tile(np.arange(len(x)) * x.shape[1], len(self.roots))
        cells, children = x.ravel(), self.children.ravel().astype(np.intp)
        walking = np.flatnonzero(self.feature[node] >= 0)
        for _ in range(len(self.feature)):  # bounded, even if a damaged file holds a cycle
            if not len(walking):
                break
            at = node[walking]
            above = cells[start[walking] + self.feature[at]] > self.threshold[at]
            node[walking] = at = children[2 * at + above]
            walking = walking[self.feature[at] >= 0]
        return self.values.take(node.reshape(-1, len(x)), axis=0)


class Layer(msgspec.Struct, frozen=True):
    linear: Linear
    after: Literal["relu", "sigmoid", "unit", "none"]

    def __call__(self, x: Array) -> Array:
        x = self.linear(x)
        if self.after == "relu":
            return np.maximum(x, 0)
        if self.after == "sigmoid":
            return (1 + np.tanh(x / 2)) / 2
        return unit(x) if self.after == "unit" else x

    def backward(self, x: Array, slopes: Array) -> Array:
        if self.after == "unit":
            slopes = unit_backward(self.linear(x), slopes)
        elif self.after != "none":
            y = self(x)
            slopes = slopes * ((y > 0) if self.after == "relu" else y * (1 - y))
        return self.linear.backward(x, slopes)


def unit(x: Array) -> Array:
    return x / np.maximum(np.linalg.norm(x, axis=1, keepdims=True), TINY)


def unit_backward(x: Array, slopes: Array) -> Array:
    """The gradient for `x`, from that for `unit(x)`."""
    y, lengths = unit(x), np.linalg.norm(x, axis=1, keepdims=True)
    return (slopes - y * (y * slopes).sum(axis=1, keepdims=True)) / np.maximum(lengths, TINY)


class Network(msgspec.Struct, frozen=True, tag="network"):
    layers: list[Layer]

    def __call__(self, x: Array) -> Array:
        for layer in self.layers:
            x = layer(x)
        return x

    def backward(self, x: Array, slopes: Array) -> Array:
        first, *rest = self.layers
        return first.backward(x, Network(rest).backward(first(x), slopes) if rest else slopes)


class Regression(msgspec.Struct, frozen=True, tag="regression"):
    """An estimate of a biomarker's logarithm, as the log odds of passing its cut."""

    model: Linear | Network
    cut: float
    slope: float

    def __call__(self, x: Array) -> Array:
        return (self.model(x) - self.cut) * [0, self.slope]

    def backward(self, x: Array, slopes: Array) -> Array:
        return self.model.backward(x, self.slope * slopes[:, 1:])


class Onnx(msgspec.Struct, frozen=True, dict=True, tag="onnx"):
    """Any other scikit-learn classifier, as an ONNX graph."""

    graph: Array
    logarithmic: bool
    sign: float = 1.0
    """-1 where the converter gives the decision function of the first of two classes."""

    def __call__(self, x: Array) -> Array:
        if "session" not in vars(self):
            onnxruntime = import_extra("onnxruntime", "This model’s scikit-learn head")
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


Scorer = Linear | Kernel | Trees | Network | Regression | Onnx
