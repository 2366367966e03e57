"""Fine-tuning as a part of the learner."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from functools import partial
from typing import Any

import numpy as np

from dxkit.core import metrics
from dxkit.core.arrays import Array, prevalence
from dxkit.core.recipe import Recipe
from dxkit.core.splits import Split
from dxkit.features.inputs import InputReader, Matrix
from dxkit.images.encoders.weights import Encoder
from dxkit.images.image_store import ImageStore, fill
from dxkit.images.runtime import find_device
from dxkit.io.sources import Source
from dxkit.models.learner import TUNED, Learner, Tune
from dxkit.models.pipeline import Ensemble


@contextmanager
def tuners(
    files: Mapping[str, Sequence[Sequence[Source]]], recipe: Recipe, reader: InputReader, runs: int
) -> Iterator[dict[str, Tune]]:
    """A way to fine-tune each column of images, or none if the recipe does not ask for it."""
    machine = reader.machine
    if not recipe.tune:
        yield {}
        return
    from dxkit.training.tuning import Tuner

    titles = (f"Fine-tuning {n} of {runs * len(files)}" for n in range(1, 10**9))
    with ExitStack() as stack:
        found: dict[str, Tune] = {}
        for name, cases in files.items():
            image_store, encoding = stack.enter_context(ImageStore()), reader.encodings[name]
            items = fill(image_store, cases, encoding, machine).items
            tuner = Tuner(
                image_store, items, encoding, recipe, find_device(machine.device), machine.jobs
            )
            found[name] = partial(_tune, tuner, titles)
        yield found


def _tune(
    tuner: Any, titles: Iterator[str], learner: Learner, name: str, split: Split
) -> tuple[Ensemble, Matrix, Encoder]:
    frozen, labels = learner.matrices[name], learner.labels
    train, held = (part[frozen.present[part]] for part in (split.train, split.inner[0].test))
    seen, shares = np.unique(labels[train]), prevalence(labels[train], len(learner.schema.classes))
    if len(seen) < 2:
        return Ensemble(None, {TUNED: None}, seen, shares), frozen, tuner.encoding.encoder
    scaler, task = learner.task(name, train)

    def ensemble(scorer: Any) -> Ensemble:
        return Ensemble(scaler, {TUNED: scorer}, seen, shares, pool=learner.pool_of(name))

    def matrix(items: list[Array]) -> Matrix:
        absent = np.full(frozen.values.shape[1], np.nan, np.float32)
        means = np.array([own.mean(axis=0) if len(own) else absent for own in items])
        return Matrix(means, [], items if frozen.items else [])

    def held_out_auroc(scorer: Any, embed: Callable[[Array], list[Array]]) -> float:
        if len(np.unique(labels[held])) < 2:
            return 0.5
        logs = ensemble(scorer)(matrix(embed(held)))[0]
        return float(metrics.mean_auroc(labels[held], logs, np.ones((len(held), 1)))[0])

    scorer, encoder, items = tuner(task, scaler, train, held_out_auroc, next(titles))
    tuned = matrix(items)
    tuned.image_metadata = frozen.image_metadata
    return (
        learner.with_typicality_and_ood(ensemble(scorer), scaler(tuned.values[train]), train),
        tuned,
        encoder,
    )
