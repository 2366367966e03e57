"""Forest and boosting heads, grown from scikit-learn's trees.

Its own ensembles spend longer on checks than on growing a tree of a few hundred patients, and
its boosting grows one tree for each class. Here one tree serves every class.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np
from sklearn.ensemble import RandomForestClassifier
from sklearn.tree import DecisionTreeRegressor, ExtraTreeRegressor

from dxkit.core.arrays import Array, prevalence, softmax
from dxkit.models.heads.scorers import Trees
from dxkit.models.heads.task import Task

MOST_CASES = 5000
"""The most that one tree sees, which keeps the cost of a large table in proportion."""


def fit_forest(task: Task, n_trees: int = 120) -> Trees:
    """Extremely randomised trees. The prevalence counts as one tree, so no share is zero."""
    x, targets = np.asfortranarray(task.x), task.one_hot
    random = np.random.RandomState(task.seed)
    trees = []
    for _ in range(n_trees):
        tree = ExtraTreeRegressor(max_features=_features(x, 0.5), random_state=random)
        trees.append(tree.fit(x, targets, _sample(x, 1, random), check_input=False).tree_)
    values = [tree.value[:, :, 0] / (n_trees + 1) for tree in trees]
    return pack(trees, values, targets.mean(axis=0) / (n_trees + 1), logarithmic=False)


def fit_random_forest(task: Task, n_trees: int = 100) -> Trees:
    """Breiman's forest as Lee et al. set it: entropy, 60% of the features, balanced classes."""
    shares = task.one_hot.mean(axis=0)
    forest = RandomForestClassifier(
        n_trees,
        criterion="entropy",
        max_features=_features(task.x, 0.6),
        max_samples=min(len(task.x), MOST_CASES),
        class_weight="balanced",
        random_state=task.seed,
    ).fit(task.x, task.labels)
    trees = [tree.tree_ for tree in forest.estimators_]
    values = [tree.value[:, 0] / (n_trees + 1) for tree in trees]
    return pack(trees, values, shares / (n_trees + 1), logarithmic=False)


def fit_bagged(x: Array, labels: Array, n_classes: int, seed: int, n_trees: int = 100) -> Trees:
    """A random forest on a few scores. Leaves hold several cases, to give probabilities."""
    random, targets = np.random.RandomState(seed), np.eye(n_classes)[labels]
    leaf, trees = max(3, int(np.sqrt(len(x)) / 2)), []
    for _ in range(n_trees):
        tree = DecisionTreeRegressor(
            max_features="sqrt", min_samples_leaf=leaf, random_state=random
        )
        drawn = np.bincount(random.randint(len(x), size=len(x)), minlength=len(x)).astype(float)
        trees.append(tree.fit(x, targets, drawn, check_input=False).tree_)
    values = [tree.value[:, :, 0] / (n_trees + 1) for tree in trees]
    return pack(trees, values, prevalence(labels, n_classes) / (n_trees + 1), logarithmic=False)


def fit_boosting(task: Task, rounds: int = 100, rate: float = 0.12) -> Trees:
    """Gradient boosting of shallow trees, whose leaves take a penalised Newton step."""
    x, targets, n_classes = np.ascontiguousarray(task.x), task.one_hot, task.n_classes
    random = np.random.RandomState(task.seed)
    depth = int(np.clip(np.log2(len(x) / 100), 3, 6))
    base = np.log(prevalence(task.labels, n_classes))
    scores = np.tile(base, (len(x), 1))
    trees, values = [], []
    for _ in range(rounds):
        probabilities = softmax(scores)
        residual, curvature = targets - probabilities, probabilities * (1 - probabilities)
        learner = DecisionTreeRegressor(
            max_depth=depth, max_features=_features(x, 0.5), min_samples_leaf=3, random_state=random
        )
        balanced = residual / np.sqrt(curvature.mean(axis=0) + 0.02)  # rare classes count too
        tree = learner.fit(x, balanced, _sample(x, 0.7, random), check_input=False).tree_
        leaves = tree.apply(x)
        member = (leaves == np.arange(tree.node_count)[:, None]).astype(float)
        step = rate * (1 - 1 / n_classes) * (member @ residual) / (member @ curvature + 3)
        scores += step[leaves]
        trees.append(tree)
        values.append(step)
    return pack(trees, values, base, logarithmic=True)


def pack(trees: Sequence[Any], values: Sequence[Array], base: Array, logarithmic: bool) -> Trees:
    """scikit-learn's `tree_` objects, with a value for each node, as one scorer."""
    roots = np.cumsum([0] + [tree.node_count for tree in trees[:-1]])
    children = [
        np.column_stack([tree.children_left, tree.children_right]) + root
        for tree, root in zip(trees, roots, strict=True)
    ]
    return Trees(
        roots.astype(np.int32),
        np.concatenate([tree.feature for tree in trees]).astype(np.int32),
        np.concatenate([tree.threshold for tree in trees]),
        np.concatenate(children).astype(np.int32),
        np.concatenate(values).astype(np.float32),
        base,
        logarithmic,
    )


def _features(x: Array, share: float) -> int:
    return max(1, int(share * min(x.shape[1], 6 * np.sqrt(x.shape[1]))))


def _sample(x: Array, share: float, random: np.random.RandomState) -> Array | None:
    chosen = int(np.ceil(min(share * len(x), MOST_CASES)))
    return None if chosen == len(x) else (random.permutation(len(x)) < chosen).astype(float)
