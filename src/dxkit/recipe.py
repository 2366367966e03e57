"""The settings of a study, shared by the command, the library and the model file."""

import tomllib
from collections.abc import Mapping
from pathlib import Path
from typing import Annotated, Any, Literal

import msgspec
from msgspec import Meta

from dxkit.errors import InputError, suggestion

Names = tuple[str, ...]
REPEATED = ("rule", "rule_column")
"""Settings whose items can hold commas, so that the option is given once for each."""
BUILT_IN = Path(__file__).with_name("recipes")


def _help(text: str, **limits: Any) -> Meta:
    return Meta(description=text, **limits)


class Recipe(msgspec.Struct, frozen=True, kw_only=True):
    """Every setting that can change a result. Each is an option and a key of a recipe file."""

    label: Annotated[str, _help("column to predict")] = "label"
    positive: Annotated[str | None, _help("class that sensitivity and risk refer to")] = None
    patient: Annotated[
        str | None,
        _help("column of patient ids (default: patient), or `none` if every row is a new patient"),
    ] = None
    inputs: Annotated[Names, _help("columns to use (default: all but ids, dates and folds)")] = ()
    ignore: Annotated[Names, _help("columns to leave out")] = ()
    sheet: Annotated[str | None, _help("sheet to read, in a workbook with several")] = None
    decimal: Annotated[
        Literal["point", "comma"] | None, _help("decimal mark, where a file leaves it open")
    ] = None
    source: Annotated[str, _help("where the data came from, for the report's summary")] = ""
    second_label: Annotated[
        str | None, _help("a second rater's labels; cases that the two dispute are left out")
    ] = None

    index_time: Annotated[str, _help("column with each case's time, for --labs")] = "index_time"
    days_before: Annotated[float, _help("start of the window for --labs", ge=0, le=36500)] = 14.0
    days_after: Annotated[float, _help("end of the window for --labs", ge=0, le=36500)] = 0.0
    dates: Annotated[
        Literal["day-first", "month-first"] | None, _help("how to read a date such as 01/02/2024")
    ] = None

    fold: Annotated[str | None, _help("column whose values are the outer folds")] = None
    folds: Annotated[int, _help("number of folds, if no column gives them", ge=2, le=20)] = 5
    repeats: Annotated[int, _help("times to cross-validate, on new folds", ge=1, le=100)] = 1
    seed: Annotated[int, _help("the same seed gives the same result", ge=0, lt=2**31)] = 0
    resamples: Annotated[int, _help("bootstrap resamples", ge=100, le=100_000)] = 1000

    heads: Annotated[
        Names, _help("heads to blend: built-in names, or classes such as sklearn.svm.SVC")
    ] = ()
    scaling: Annotated[
        Literal["power", "range"], _help("make numbers roughly normal, or clip and scale by range")
    ] = "power"

    encoder: Annotated[str, _help("timm model, or a folder that holds one")] = (
        "timm/efficientnet_b0.ra_in1k"
    )
    image_size: Annotated[
        int, _help("side in pixels that the encoder sees; 0 chooses", ge=0, le=2048)
    ] = 0
    pooling: Annotated[
        Literal["depths", "last"], _help("describe a picture by many layers, or by the last")
    ] = "depths"
    precision: Annotated[
        Literal["auto", "f32"], _help("auto uses 16 bits where they agree with f32")
    ] = "auto"

    rule: Annotated[
        Names, _help('a rule to compare with, as "CLASS: CONDITION" or light, ada, complicated')
    ] = ()
    rule_column: Annotated[Names, _help('your column for a rule, as "NAME=COLUMN [UNIT]"')] = ()
    maps: Annotated[bool, _help("draw UMAP and t-SNE maps of the patients")] = False
    permutations: Annotated[
        int, _help("most shuffled rows to score for permutation importance", ge=0)
    ] = 6000


def make_recipe(source: str | Path | Recipe | None, settings: Mapping[str, Any]) -> Recipe:
    """A validated recipe: a built-in name or a TOML file, overridden by `settings`."""
    merged = msgspec.structs.asdict(source) if isinstance(source, Recipe) else _read(source)
    merged |= {key: value for key, value in settings.items() if value is not None}
    fields = {field.name: field for field in msgspec.structs.fields(Recipe)}
    for key, value in merged.items():
        if key not in fields:
            raise InputError(f"There is no setting `{key}`. {suggestion(key, fields)}")
        if key in REPEATED and isinstance(value, str):
            merged[key] = [value]
        elif fields[key].default == () and isinstance(value, str):
            merged[key] = [name.strip() for name in value.split(",") if name.strip()]
        elif isinstance(value, Path) or (key == "positive" and value is not None):
            merged[key] = str(value)
    try:
        return msgspec.convert(merged, Recipe, strict=False)
    except msgspec.ValidationError as error:
        reason, _, key = str(error).partition(" - at `$.")
        raise InputError(f"Setting `{key.rstrip('`')}` is wrong: {reason}.") from None


def _read(source: str | Path | None) -> dict[str, Any]:
    if source is None:
        return {}
    named = {path.stem: path for path in BUILT_IN.glob("*.toml")}
    path = named.get(str(source), Path(source))
    if not path.is_file():
        raise InputError(
            f"There is no recipe `{source}`. Name a .toml file or one of: {', '.join(named)}."
        )
    try:
        return tomllib.loads(path.read_text(encoding="utf-8-sig"))
    except ValueError as error:
        raise InputError(f"{path.name} is not a TOML recipe: {error}.") from None
