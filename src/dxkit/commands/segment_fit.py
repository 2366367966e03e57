"""`segment fit`: a U-Net, and its Dice on patients that it has not seen."""

from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from dxkit.cohort.columns import patient_column
from dxkit.cohort.groups import link
from dxkit.cohort.unlabelled import read_images
from dxkit.core.arrays import Array
from dxkit.core.errors import InputError, Problems, count, listing, noting_faults
from dxkit.core.machine import Machine
from dxkit.core.options import SETTINGS_OF, Need, asked_for, refuse_idle
from dxkit.core.progress import log
from dxkit.core.recipe import Recipe, make_recipe
from dxkit.core.signatures import takes
from dxkit.core.splits import assign_folds
from dxkit.evaluation.bootstrap import resample
from dxkit.evaluation.intervals import Estimate, Intervals
from dxkit.features.inputs import report_faults
from dxkit.images.encoders import weights
from dxkit.images.encoders.weights import Learned
from dxkit.images.encoding import SAMPLE, choose_channel, survey
from dxkit.images.image_store import ImageStore
from dxkit.images.opening import open_image
from dxkit.images.preparation.item import Setting
from dxkit.images.runtime import find_device, open_runtime
from dxkit.images.segmentation.segmenter import Segmenter, working_pixels
from dxkit.io.archive import write_archive
from dxkit.io.files import require_new, staged
from dxkit.io.planes import find_levels, fit_mask, read_mask
from dxkit.io.sources import Source
from dxkit.io.table import TableSource, is_workbook, plain, read_table
from dxkit.report import overlays
from dxkit.report.rendering import render
from dxkit.report.wording import interval

BACKBONE = "timm/resnet18.a1_in1k"
STEPS = 500
SHOWN = 12
MOST_DESCRIBED = 500


@dataclass
class Segmentation:
    """What `dxkit.segment.fit` returns. Print it to read it."""

    dice: dict[str, Estimate]
    """For each structure, the mean over held-out images."""
    trained_on: int
    tested_on: int
    report: Path

    def __str__(self) -> str:
        scores = [f"Dice of {name}: {interval(one)}" for name, one in self.dice.items()]
        sizes = f"Trained on {count(self.trained_on, 'image')}, tested on {self.tested_on:,}"
        return "\n".join([f"{sizes} of other patients.", *scores])


@takes(SETTINGS_OF["segment.fit"])
def fit(
    table: TableSource,
    *,
    out: str | Path,
    mask: str = "mask",
    steps: int = STEPS,
    encoder: str | Path = BACKBONE,
    overwrite: bool = False,
    jobs: int | None = None,
    device: str = "auto",
    **settings: Any,
) -> Segmentation:
    """Train on four fifths of the patients, and measure Dice on the rest.

    Parameters
    ----------
    out
        The segmenter file. A page of results and overlays is written beside it.
    mask
        The column of masks. Each value above 0 is a structure.
    steps
        Batches of 8 images to train on.
    encoder
        The convolutional timm model under the U-Net.

    Returns
    -------
    Segmentation
        The Dice of each structure, and where the page is.

    Examples
    --------
    >>> print(dxkit.segment.fit("outlined.csv", mask="mask", out="unet.dxkit"))  # doctest: +SKIP
    """
    recipe = make_recipe(None, settings | {"mask": mask, "encoder": encoder})
    refuse_idle(asked_for("segment.fit", recipe, settings), {Need.WORKBOOK: is_workbook(table)})
    machine, problems, out = Machine(jobs, device), Problems(), Path(out)
    page = out.with_name(f"{out.name}.html")
    for path in (out, page):
        require_new(path, overwrite, table)
    if steps < 1 or recipe.image_size % 32:
        raise InputError("--steps must be at least 1, and --image-size a multiple of 32.")
    cases = read_images(read_table(table, recipe.sheet), recipe, problems, single=True)
    patient = patient_column(cases.numbers, recipe, problems)
    problems.raise_any()
    ((name, files),) = cases.files.items()
    pairs = [(case, source) for case, own in enumerate(files) for source in own if source.mask]
    if left := sorted(set(range(len(cases))) - {case for case, _ in pairs}):
        log.info("Left out, without an image or a mask: row %s.", listing(cases.lines[left]))
    sources, owners = [source for _, source in pairs], np.array([case for case, _ in pairs], int)
    reader = _Examples(name, sources, recipe, machine)

    with ImageStore() as image_store:
        done = list(
            machine.thread_map(noting_faults(lambda one: reader.add(one, image_store)), sources)
        )
        faults = [
            (*pair, one) for pair, one in zip(pairs, done, strict=True) if isinstance(one, str)
        ]
        report_faults(faults, cases, name, problems)
        problems.raise_any()
        digests, numbers = (np.array(part) for part in zip(*done, strict=True))
        ids = cases.table.text(patient) if patient else cases.lines.astype(str)
        patients = pd.factorize(np.array([plain(name) for name in ids[owners]]))[0]
        groups = link(patients, [digests[:, None].tolist()])
        if len(set(groups)) < 2:
            raise InputError("A U-Net needs the images and masks of at least two patients.")
        held = assign_folds(groups * 0, groups, recipe.folds, recipe.seed) == 0
        segmenter = _train(reader, image_store, numbers[~held], digests[~held].tolist(), steps)
    write_archive(segmenter, out)

    tested = [source for source, is_held in zip(sources, held, strict=True) if is_held]
    scores = np.array(list(machine.thread_map(lambda one: reader.dice(segmenter, one), tested)))
    draws = resample(
        lambda w: dict(zip(reader.names, scores.T @ w / w.sum(axis=0), strict=True)),
        groups[held],
        recipe.resamples,
        recipe.seed,
    )
    dice = {key: Intervals().percentile(values) for key, values in draws.items()}
    result = Segmentation(dice, int((~held).sum()), len(tested), page)
    ranked = np.argsort(scores.mean(axis=1))
    shown = [
        {"image": reader.overlay(segmenter, tested[n]), "caption": _caption(line, scores[n])}
        for n in ranked[
            np.unique(np.linspace(0, 1, SHOWN) ** 2 * (len(ranked) - 1) // 1).astype(int)
        ]
        for line in [cases.lines[owners[held][n]]]
    ]
    lead = "From the worst to the best. Colours are the U-Net’s, and the white line is your mask."
    with staged(page) as partial:
        text = render("masks.html", lines=[*str(result).splitlines(), lead], shown=shown)
        partial.write_text(text, encoding="utf-8")
    return result


def _caption(line: int, dice: Array) -> str:
    return f"Row {line}: Dice {', '.join(f'{value:.2f}' for value in dice)}"


class _Examples:
    """How this table's images and masks are read, settled on a sample of them."""

    def __init__(self, name: str, sources: list[Source], recipe: Recipe, machine: Machine) -> None:
        from dxkit.training.unet import plan

        if not sources:
            raise InputError("No row has both an image and a mask.")
        self.recipe, self.machine, self.channel = recipe, machine, None
        sample, asked = (
            sources[:: max(1, len(sources) // SAMPLE)],
            recipe.for_input("channel", name),
        )
        with suppress(*[] if asked else [InputError]):  # images in full colour stay so
            self.channel = choose_channel(name, asked, sample, machine)
        values = survey(lambda s: np.unique(read_mask(s.load().mask[0])), sources, machine)
        self.levels = find_levels(values)
        self.names = [f"value {level}" for level in self.levels] or ["the mask"]
        self.size, self.scale = plan(survey(lambda s: self.open(s)[2], sample, machine))
        self.size = recipe.image_size or self.size

    def open(self, source: Source) -> tuple[str, Any, Any]:
        loaded, image = open_image(source, self.channel)
        return loaded.digest, image, Setting(0).mask_of(loaded, image, self.levels)[0]

    def add(self, source: Source, image_store: ImageStore) -> tuple[str, int]:
        digest, image, mask = self.open(source)
        pixels = working_pixels(image, self.size, self.scale)
        return digest, image_store.add(np.dstack([pixels, fit_mask(mask, pixels.shape[1::-1])]))

    def dice(self, segmenter: Segmenter, source: Source) -> list[float]:
        """At the image's own size. Where both masks are empty, they agree."""
        _, truth, found = self._both(segmenter, source)
        pairs = [(truth == n, found == n) for n in range(1, len(self.names) + 1)]
        return [2 * (a & b).sum() / total if (total := a.sum() + b.sum()) else 1 for a, b in pairs]

    def overlay(self, segmenter: Segmenter, source: Source) -> str:
        image, truth, found = self._both(segmenter, source)
        return overlays.as_url(overlays.with_mask(image, found, truth))

    def _both(self, segmenter: Segmenter, source: Source) -> tuple[Any, Array, Array]:
        _, image, truth = self.open(source)
        runtime = open_runtime(segmenter, self.machine.device, self.machine.jobs)
        return image, truth, segmenter(image, runtime)


def _train(
    reader: _Examples, image_store: ImageStore, numbers: Array, digests: list[str], steps: int
) -> Segmenter:
    from dxkit.nn.folding import seeded
    from dxkit.training.unet import describe, train_unet

    recipe, machine = reader.recipe, reader.machine
    masks = [image_store[number][..., -1] for number in numbers[:MOST_DESCRIBED]]
    structures = describe(masks, len(reader.names))
    with seeded(recipe.seed, machine.jobs):
        architecture, arguments, state = train_unet(
            lambda random: image_store[random.choice(numbers)],
            len(structures),
            bool(reader.size),
            weights.resolve(recipe.encoder, 0, "last"),
            steps,
            recipe.seed,
            find_device(machine.device),
            recipe.precision,
        )
    learned = Learned.of(state, f"trained on {count(len(numbers), 'image')}", digests)
    geometry = reader.size, reader.scale, reader.channel
    return Segmenter(architecture, arguments, learned, *geometry, structures)
