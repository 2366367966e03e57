"""The `dxkit` command: parse, call the library, print."""

import argparse
import io
import logging
import sys
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any, get_args

import msgspec

import dxkit
from dxkit.errors import InputError, count
from dxkit.progress import log
from dxkit.recipe import REPEATED, Recipe

SETTINGS = {field.name: field for field in msgspec.structs.fields(Recipe)}
READING = ("labs", "sheet", "decimal", "dates")
ENCODING = ("encoder", "image_size", "pooling", "precision")
OPTIONS: dict[str, dict[str, Any]] = {
    "test": {"metavar": "TABLE", "help": "external cohort, scored once by the final model"},
    "labs": {"metavar": "TABLE", "help": "lab results, a row for each: patient, time, test, value"},
    "recipe": {"metavar": "NAME", "help": "a built-in recipe or a .toml file; options override it"},
    "overwrite": {"action": "store_true", "help": "replace results that are already there"},
    "jobs": {"type": int, "metavar": "N", "help": "cores to use (default: all)"},
    "device": {"help": "auto, cpu, cuda or mps, for the encoder (default: auto)"},
}
TABLE_HELP = "CSV, TSV, xlsx or Parquet file with a row for each case"


def build_parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        prog="dxkit",
        description="Validated, calibrated diagnostic models from a small cohort. "
        "Research software, not a medical device.",
        epilog="Start with: dxkit demo --out demo",
    )
    parser.add_argument("--version", action="version", version=f"dxkit {dxkit.__version__}")
    commands = parser.add_subparsers(dest="command", metavar="COMMAND", required=True)

    def command(name: str, text: str, out: str, options: Iterable[str], **positional: str) -> Any:
        sub = commands.add_parser(
            name,
            help=text,
            description=text,
            argument_default=argparse.SUPPRESS,
            allow_abbrev=False,
        )
        for argument, meaning in positional.items():
            sub.add_argument(argument, metavar=argument.upper(), help=meaning)
        if out:
            sub.add_argument("--out", required=True, metavar=out, help="where to write")
        for option in options:
            sub.add_argument(f"--{option.replace('_', '-')}", **_option(option))
        return sub

    demo = command("demo", "run a whole study on built-in data", "DIR", ("overwrite", "jobs"))
    demo.add_argument(
        "name", nargs="?", default="breast-cancer", metavar="NAME", help="breast-cancer or effusion"
    )
    command(
        "check",
        "show how a table is understood, and every problem; train nothing",
        "",
        ("test", "labs", "recipe", *SETTINGS, "jobs"),
        table=TABLE_HELP,
    )
    command(
        "fit",
        "cross-validate, fit the final model and write the study",
        "DIR",
        (*SETTINGS, *OPTIONS),
        table=TABLE_HELP,
    )
    for name, text, out, more in (
        ("predict", "apply a model to new cases", "FILE.csv", ()),
        ("explain", "show how each column moved each case's prediction", "DIR", ("overwrite",)),
    ):
        options = (*READING, *more, "jobs", "device")
        sub = command(
            name, text, out, options, model="model file or study folder", table=TABLE_HELP
        )
        sub.add_argument("--encoder", metavar="DIR", help="folder that holds the encoder's weights")
    command(
        "embed",
        "turn the pictures of a table into vectors",
        "FILE.parquet",
        ("patient", "inputs", "ignore", "sheet", *ENCODING, "recipe", "seed", "jobs", "device"),
        table=TABLE_HELP,
    )
    return parser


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
    result = getattr(dxkit, command)(**arguments)
    out = arguments.get("out", "")
    if command == "check":
        print(result.understanding())
        if result.problems:
            raise InputError(*result.problems)
        print("No problems found.")
    elif command in ("fit", "demo"):
        print(f"\n{result}\n\nOpen {Path(out, 'report.html')}")
    elif command == "explain":
        print(f"Open {Path(out, 'explanations.html')}")
    else:
        flagged = int((result["flags"] != "").sum()) if command == "predict" else 0
        print(f"Wrote {count(len(result), 'row')} to {out}.")
        if flagged:
            print(f"Read the `flags` column: it has a note on {count(flagged, 'row')}.")


def main(argv: Sequence[str] | None = None) -> int:
    """Exit status: 0 done, 2 the input or the options are wrong, 1 anything else."""
    arguments = vars(build_parser().parse_args(argv))
    if isinstance(sys.stdout, io.TextIOWrapper):  # a pipe may not take a column's letters
        sys.stdout.reconfigure(errors="backslashreplace")
    handler = logging.StreamHandler(sys.stdout)
    log.addHandler(handler)
    log.setLevel(logging.INFO)
    try:
        run(arguments.pop("command"), arguments)
    except (InputError, OSError) as error:
        print(f"dxkit: {error}", file=sys.stderr)
        return 2 if isinstance(error, InputError) else 1
    except KeyboardInterrupt:
        print("dxkit: interrupted. Pictures that were embedded are kept.", file=sys.stderr)
        return 1
    finally:
        log.removeHandler(handler)
    return 0
