"""The `dxkit` command: parse, call the library, print."""

import argparse
import io
import logging
import sys
from collections.abc import Iterable, Sequence
from functools import partial, reduce
from pathlib import Path
from typing import Any, get_args

import msgspec

import dxkit
from dxkit.core.errors import InputError, count
from dxkit.core.options import MACHINE, READING, SETTINGS_OF, flag
from dxkit.core.progress import log
from dxkit.core.recipe import REPEATED, Recipe

SETTINGS = {field.name: field for field in msgspec.structs.fields(Recipe)}
STUDY = ("test", "labs", "embeddings", "test_embeddings", "recipe", *SETTINGS_OF["fit"])
OPTIONS: dict[str, dict[str, Any]] = {
    "test": {"metavar": "TABLE", "help": "external cohort, scored once by the final model"},
    "labs": {"metavar": "TABLE", "help": "lab results, a row for each: patient, time, test, value"},
    "embeddings": {"metavar": "FILE", "help": "Parquet or npz file with a vector for each row"},
    "test_embeddings": {"metavar": "FILE", "help": "the same for the external cohort"},
    "recipe": {"metavar": "NAME", "help": "a built-in recipe or a .toml file; options override it"},
    "overwrite": {"action": "store_true", "help": "replace results that are already there"},
    "jobs": {"type": int, "metavar": "N", "help": "cores to use (default: all)"},
    "device": {"help": "auto, cpu, cuda or mps, for the networks (default: auto)"},
    "cluster": {"metavar": "ADDRESS", "help": "Dask scheduler to spread the work over"},
    "vary": {"action": "append", "required": True, "metavar": "SETTING=A,B", "help": "repeatable"},
    "sizes": {"metavar": "8,45,256", "help": "numbers of labelled cases to learn from"},
    "steps": {"type": int, "metavar": "N", "help": "batches to train on (default: 500)"},
    "prevalence": {"metavar": "P", "help": "share of the positive class, or CLASS=P,CLASS=P"},
    "host": {"help": "address to listen on; any but loopback needs a token (default: 127.0.0.1)"},
    "port": {"type": int, "metavar": "N", "help": "default: 8750"},
    "clear": {"action": "store_true", "help": "empty it"},
}
TABLE = {"table": "CSV, TSV, xlsx or Parquet file with a row for each case"}
MODEL = {"model": "model file or study folder"}
PAGES = {"explain": "explanations.html", "segment.apply": "masks.html"}


def build_parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        prog="dxkit",
        description="Validated, calibrated diagnostic models from a small cohort. "
        "Research software, not a medical device.",
        epilog="Start with: dxkit demo --out demo",
    )
    parser.add_argument("--version", action="version", version=f"dxkit {dxkit.__version__}")
    commands = parser.add_subparsers(metavar="COMMAND", required=True)
    command = partial(_command, commands)
    text = "run a whole study on built-in data"
    command("demo", text, "DIR", ("overwrite", "jobs", "encoder")).add_argument(
        "name",
        nargs="?",
        metavar="NAME",
        help="breast-cancer, effusion, xray, biomarker, stains or ct",
    )
    text = "show how a table is understood, and every problem; train nothing"
    command("check", text, "", (*STUDY, *MACHINE), TABLE)
    text = "cross-validate, fit the final model and write the study"
    command("fit", text, "DIR", (*STUDY, "overwrite", *MACHINE), TABLE)
    _model_commands(command)
    text = "fit several recipes or settings, and compare them on the same cases"
    command("compare", text, "DIR", ("vary", *STUDY, "overwrite", *MACHINE), TABLE)
    text = "measure performance against the number of labels"
    chosen = [name for name in SETTINGS_OF["curve"] if name not in ("heads", "repeats")]
    options = ("sizes", "test", "labs", "recipe", *chosen, "overwrite", *MACHINE)
    sub = command("curve", text, "DIR", options, TABLE)
    sub.add_argument(
        "--heads", metavar="A,B", help="strategies: default, probe, fine-tuned or a head"
    )
    sub.add_argument("--repeats", type=int, metavar="N", help="draws of each size (default: 10)")
    text = "turn the pictures of a table into vectors"
    command("embed", text, "FILE.parquet", (*SETTINGS_OF["embed"], "recipe", *MACHINE), TABLE)
    text = "train an encoder contrastively on noisy labels"
    options = (*SETTINGS_OF["pretrain"], "recipe", "overwrite", *MACHINE[:2])
    command("pretrain", text, "FILE", options, TABLE)
    segment = commands.add_parser("segment", help="train a U-Net, or write masks")
    _segment_commands(partial(_command, segment.add_subparsers(metavar="COMMAND", required=True)))
    command("cache", "say what the cache holds", "", ("clear",))
    return parser


def _model_commands(command: Any) -> None:
    text = "show how each column and picture moved each case's prediction"
    applying, both = (*READING, *MACHINE), MODEL | TABLE
    subs = [
        command("predict", "apply a model to new cases", "FILE.csv", applying, both),
        command("explain", text, "DIR", (*applying, "saliency", "overwrite"), both),
        command(
            "serve",
            "open a page for one patient at a time",
            "",
            ("host", "port", *MACHINE[:2]),
            MODEL,
        ),
    ]
    text = "adjust a model's probabilities to another hospital"
    subs.append(
        command("recalibrate", text, "FILE", ("prevalence", "label", *applying, "overwrite"), MODEL)
    )
    subs[-1].add_argument("table", nargs="?", metavar="TABLE", help="labelled cases from there")
    for sub in subs:
        sub.add_argument("--encoder", metavar="DIR", help="folder that holds the encoder's weights")


def _segment_commands(command: Any) -> None:
    options = ("steps", *SETTINGS_OF["segment.fit"], "overwrite", *MACHINE[:2])
    sub = command("segment.fit", "train a U-Net, and measure its Dice", "FILE", options, TABLE)
    sub.add_argument("--mask", metavar="COLUMN", help="column of masks (default: mask)")
    sub.add_argument("--encoder", help="convolutional timm model (default: timm/resnet18.a1_in1k)")
    first = {"segmenter": "file from `segment fit`; or auto or auto-generous, for lungs in CT"}
    options = (*SETTINGS_OF["segment.apply"], "overwrite", *MACHINE)
    command("segment.apply", "write a mask for each picture", "DIR", options, first | TABLE)


def _command(
    commands: Any, name: str, text: str, out: str, options: Iterable[str], positional: Any = ()
) -> Any:
    sub = commands.add_parser(
        name.rpartition(".")[2],
        help=text,
        description=text,
        argument_default=argparse.SUPPRESS,
        allow_abbrev=False,
        conflict_handler="resolve",  # a command may give an option a meaning of its own
    )
    sub.set_defaults(command=name)
    for argument, meaning in dict(positional).items():
        sub.add_argument(argument, metavar=argument.upper(), help=meaning)
    if out:
        sub.add_argument("--out", required=True, metavar=out, help="where to write")
    for option in options:
        sub.add_argument(flag(option), **_option(option))
    # Unlisted, but parsed, so that the library can say why it refuses them.
    for option in [one for one in SETTINGS if one not in SETTINGS_OF.get(name, SETTINGS)]:
        sub.add_argument(flag(option), **_option(option) | {"help": argparse.SUPPRESS})
    return sub


def _option(name: str) -> dict[str, Any]:
    if name in OPTIONS:
        return OPTIONS[name]
    field = SETTINGS[name]
    kind, meta = get_args(field.type)
    if kind is bool:
        return {"action": argparse.BooleanOptionalAction, "help": meta.description}
    if name in REPEATED:
        return {"action": "append", "metavar": "TEXT", "help": f"{meta.description}; repeatable"}
    choices = [word for part in (kind, *get_args(kind)) for word in get_args(part)]
    metavar = "|".join(word for word in choices if isinstance(word, str))
    default = f" (default: {field.default})" if field.default else ""
    return {
        "metavar": metavar
        or {int: "N", float: "N", tuple: "A,B"}.get(type(field.default), name.upper()),
        "help": meta.description + default,
    }


def run(command: str, arguments: dict[str, Any]) -> None:
    """Call the library function of the same name, and say what came of it."""
    function: Any = reduce(getattr, command.split("."), dxkit)
    result, out = function(**arguments), arguments.get("out", "")
    if command == "check":
        print(result.understanding())
        if result.problems:
            raise InputError(*result.problems)
        print("No problems found." if not result.cautions else "Nothing stops `fit`.")
    elif command in ("fit", "demo", "compare", "curve"):
        print(f"\n{result}\n\nOpen {Path(out, 'report.html')}")
    elif command in PAGES:
        print(f"Open {Path(out, PAGES[command])}")
    elif command == "segment.fit":
        print(f"{result}\n\nWrote {out}. Open {result.report}")
    elif command in ("predict", "embed"):
        flagged = int((result["flags"] != "").sum()) if command == "predict" else 0
        print(f"Wrote {count(len(result), 'row')} to {out}.")
        if flagged:
            print(f"Read the `flags` column: it has a note on {count(flagged, 'row')}.")
    elif command != "serve":
        print(f"Wrote {out}." if out else result)


def main(argv: Sequence[str] | None = None) -> int:
    """Exit status: 0 done, 2 the input or the options are wrong, 1 anything else."""
    arguments = vars(build_parser().parse_args(argv))
    if isinstance(sys.stdout, io.TextIOWrapper):  # a pipe may not take a column's letters
        sys.stdout.reconfigure(errors="backslashreplace")
    handler, command = logging.StreamHandler(sys.stdout), arguments.pop("command")
    log.addHandler(handler)
    log.setLevel(logging.INFO if command != "serve" else logging.WARNING)  # notes quote patients
    try:
        run(command, arguments)
    except (InputError, OSError) as error:
        print(f"dxkit: {error}", file=sys.stderr)
        return 2 if isinstance(error, InputError) else 1
    except MemoryError:
        print("dxkit: out of memory. Try --jobs 1, or a smaller --image-size.", file=sys.stderr)
        return 1
    except KeyboardInterrupt:
        if command != "serve":
            print("dxkit: interrupted. Run it again to go on from what was done.", file=sys.stderr)
            return 1
    finally:
        log.removeHandler(handler)
    return 0
