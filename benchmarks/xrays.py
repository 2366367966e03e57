"""Accuracy on chest X-rays, and time beside one fit of AutoGluon MultiModal."""

import json
import tempfile
from pathlib import Path

from harness import DXKIT, HERE, image_table, parser, row, timed
from tables import score

import dxkit

TASKS = (("paediatric_pneumonia", "label"), ("nih_chest", "Effusion"))


def accuracy(data: Path, folder: Path, seeds: int, encoder: str) -> None:
    row("Cohort", "Seed", "AUROC", "Low", "High", "Seconds")
    for cohort, label in TASKS:
        for seed in range(seeds):  # the first embeds the images; the rest find them cached
            out, table = folder / f"{cohort}-{seed}", data / cohort / "cohort.csv"
            settings = ("--label", label, "--inputs", "image", "--seed", seed, "--encoder", encoder)
            run = timed(*DXKIT, "fit", table, *settings, "--out", out, cache=folder / "cache")
            area = json.loads((out / "results.json").read_bytes())["cv"]["metrics"]["auroc_macro"]
            row(cohort, seed, *area.values(), run.seconds)


def race(data: Path, folder: Path, images: int, encoder: str, python: str) -> None:
    frame = image_table(data, "paediatric_pneumonia")
    frame = frame.sort_values("patient")  # ids are hashes, so this is a random order of patients
    frame[:images].to_csv(train := folder / "train.csv", index=False)
    rest = frame[~frame["patient"].isin(frame["patient"][:images])]
    rest.to_csv(test := folder / "test.csv", index=False)
    study, ours, theirs, cache = (folder / n for n in ("race", "ours.csv", "theirs.csv", "empty"))
    run = timed(*DXKIT, "fit", train, "--encoder", encoder, "--out", study, cache=cache)
    timed(*DXKIT, "predict", study, test, "--out", ours, cache=cache)
    row("Tool", "Seconds", "Log loss on the other patients", "AUROC")
    row("dxkit, whole command, empty cache", run.seconds, *score(rest["label"], ours))
    script = HERE / "peers/autogluon_images.py"
    peer = timed(python, script, train, test, encoder.removeprefix("timm/"), theirs)
    row("AutoGluon, one fit", float(peer.output.split()[-1]), *score(rest["label"], theirs))


def main() -> None:
    arguments = parser(__doc__, peer=True)
    arguments.add_argument("--seeds", type=int, default=3)
    arguments.add_argument("--images", type=int, default=529, help="in the race with the peer")
    arguments.add_argument("--encoder", default=dxkit.Recipe().encoder)
    options = arguments.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        accuracy(options.data, Path(folder), options.seeds, options.encoder)
        if options.peer_python:
            race(options.data, Path(folder), options.images, options.encoder, options.peer_python)


if __name__ == "__main__":
    main()
