"""Every split of a cohort is made here, and none separates the cases of a group.

A group is a patient, or patients joined by an identical case.
"""

from dataclasses import dataclass

import numpy as np

from dxkit.core.arrays import Array

INNER_FOLDS = 5
REUSABLE_FOLDS = range(4, 7)
MOST_BETWEEN_FOLDS = 0.02
"""The share of the variance of the labels that may lie between folds that are alike."""


@dataclass(frozen=True)
class Split:
    """Case numbers to fit on and to score, and the splits of `train` that tune the fit."""

    train: Array
    test: Array
    inner: tuple["Split", ...] = ()


def assign_folds(labels: Array, groups: Array, n_folds: int, seed: int) -> Array:
    """A fold number for each case, spreading every class evenly and keeping groups whole."""
    _, member = np.unique(groups, return_inverse=True)
    cases = np.zeros((member.max() + 1, labels.max() + 1))
    np.add.at(cases, (member, labels), 1)
    shares = cases / np.maximum(cases.sum(axis=0), 1)
    shuffled = np.random.default_rng(seed).permutation(len(cases))
    # Groups that hold much of a class go first, while there is still room to balance them.
    order = shuffled[np.argsort(-shares.max(axis=1)[shuffled], kind="stable")]
    filled = np.zeros((min(n_folds, len(cases)), cases.shape[1]))
    fold = np.empty(len(cases), int)
    for group in order:
        fold[group] = np.lexsort((filled.sum(axis=1), filled @ shares[group]))[0]
        filled[fold[group]] += cases[group]
    return fold[member]


def nested_splits(labels: Array, groups: Array, folds: Array, seed: int) -> list[Split]:
    """One split for each fold, then the final one, which trains on every case.

    Where their number suits and they are alike, the other outer folds serve as the inner ones.
    The fit that leaves out folds i and j then serves both, and five folds cost 16 fits, not 36.
    """
    cases = np.arange(len(folds))
    outer = _leave_each_out(cases, folds)
    splits = []
    for split in [*outer, Split(cases, cases[:0])]:
        train = split.train
        if len(outer) in REUSABLE_FOLDS and _are_alike(labels[train], folds[train]):
            inner = _leave_each_out(train, folds[train])
        else:
            inner = inner_splits(labels, groups, train, seed)
        splits.append(Split(train, split.test, inner))
    return splits


def _are_alike(labels: Array, folds: Array) -> bool:
    """Whether folds have about one size and one mix of classes, as sites seldom have.

    A model that is fitted without the sickest site expects too little disease there. Calibrated
    on such predictions, it would learn to distrust itself.
    """
    rows, columns = (np.unique(values, return_inverse=True)[1] for values in (folds, labels))
    counts = np.zeros((rows.max() + 1, columns.max() + 1))
    np.add.at(counts, (rows, columns), 1)
    sizes = counts.sum(axis=1)
    expected = np.outer(sizes, counts.sum(axis=0)) / len(labels)
    chi_square = ((counts - expected) ** 2 / expected).sum()
    by_chance = (counts.shape[0] - 1) * (counts.shape[1] - 1)
    alike = chi_square <= max(by_chance, MOST_BETWEEN_FOLDS * len(labels))
    return bool(alike and sizes.min() >= sizes.mean() / 2)


def hold_out_splits(labels: Array, groups: Array, folds: Array, seed: int) -> list[Split]:
    """The same outer splits, for a network that is too slow to train in inner folds.

    Each gives up a fifth of its patients, to stop the training and to calibrate on.
    """
    cases = np.arange(len(folds))
    outer = [*_leave_each_out(cases, folds), Split(cases, cases[:0])]
    inner = [hold_out(labels, groups, split.train, seed) for split in outer]
    return [Split(one.train, split.test, (one,)) for split, one in zip(outer, inner, strict=True)]


def hold_out(
    labels: Array, groups: Array, cases: Array, seed: int, parts: int = INNER_FOLDS
) -> Split:
    """The last part, which gets no class that only one patient has."""
    folds = assign_folds(labels[cases], groups[cases], parts, seed)
    return Split(cases[folds != folds.max()], cases[folds == folds.max()])


def inner_splits(labels: Array, groups: Array, cases: Array, seed: int) -> tuple[Split, ...]:
    return _leave_each_out(cases, assign_folds(labels[cases], groups[cases], INNER_FOLDS, seed))


def drawing_order(labels: Array, seed: list[int]) -> Array:
    """A random order whose every start is stratified, and holds two of each class first."""
    random, turns = np.random.default_rng(seed), np.empty(len(labels))
    for label in np.unique(labels):
        ranks = random.permutation(size := int((labels == label).sum()))
        turns[labels == label] = np.where(ranks < 2, ranks - 2, (ranks + 0.5) / size)
    return np.argsort(turns, kind="stable")


def _leave_each_out(cases: Array, folds: Array) -> tuple[Split, ...]:
    return tuple(Split(cases[folds != fold], cases[folds == fold]) for fold in np.unique(folds))
