"""The settings of a study, shared by the command, the library and the model file."""

import re
import tomllib
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Annotated, Any, Literal, get_args

import msgspec
from msgspec import Meta

from dxkit.core.errors import InputError, Problems, suggestion

Names = tuple[str, ...]
REPEATED = ("rule", "rule_column", "mask")
"""Settings whose items can hold commas, so that the option is given once for each."""
DEFAULT_ENCODER = "timm/efficientnet_b0.ra_in1k"
AUTO_MASKS = {"auto": "tight", "auto-generous": "generous"}
BUILT_IN = Path(__file__).with_name("recipes")


def _help(text: str, **limits: Any) -> Meta:
    return Meta(description=text, **limits)


class Recipe(msgspec.Struct, frozen=True, kw_only=True):
    """Every setting that can change a result. Each is an option and a key of a recipe file."""

    label: Annotated[
        str, _help('column to predict; findings that can coexist, as A,B; or "COLUMN > NUMBER"')
    ] = "label"
    regress: Annotated[
        bool, _help("learn the logarithm of the column in such a label, not only its side")
    ] = False
    reports: Annotated[
        str | None, _help("column of free-text reports, to derive noisy labels from")
    ] = None
    test_label: Annotated[
        str | None, _help("label to score against, if it is not the one to learn from")
    ] = None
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

    calibration: Annotated[
        Literal["blend", "adaptive"], _help("one log-linear blend, or six calibrators weighed")
    ] = "blend"
    fusion: Annotated[
        Literal["blend", "forest"], _help("how the inputs' calibrated scores are joined")
    ] = "blend"

    mask: Annotated[
        Names, _help("column of masks, segmenter file, or auto for lungs in CT; or INPUT=MASK")
    ] = ()
    prepare: Annotated[
        Literal[
            "auto", "whole", "crop", "channels", "stain", "masked", "normalised", "pseudo-colour"
        ],
        _help("what the encoder sees; the last three are for CT slices"),
    ] = "auto"
    channel: Annotated[
        Names, _help("channel that holds a stain: a colour or a number from 1; or INPUT=CHANNEL")
    ] = ()
    pool: Annotated[
        Literal["vectors", "sum", "median"],
        _help("join a case's items by their vectors, or by their probabilities"),
    ] = "vectors"
    encoder: Annotated[
        str, _help("timm or Hugging Face model, a folder that holds one, or a file from pretrain")
    ] = DEFAULT_ENCODER
    image_size: Annotated[
        int, _help("side in pixels that the encoder sees; 0 chooses", ge=0, le=2048)
    ] = 0
    pooling: Annotated[
        Literal["depths", "last"], _help("describe an image by many layers, or by the last")
    ] = "depths"
    precision: Annotated[
        Literal["auto", "f32"], _help("auto uses 16 bits where they agree with f32")
    ] = "auto"

    tune: Annotated[bool, _help("fine-tune the encoder, which takes far longer")] = False
    epochs: Annotated[
        int, _help("most passes over the images when a network trains", ge=1, le=10_000)
    ] = 12
    layers: Annotated[
        float, _help("share of the encoder's layers that learn, from the top", gt=0, le=1)
    ] = 0.55
    learning_rate: Annotated[
        float, _help("highest learning rate of the encoder; 0 chooses", ge=0, le=1)
    ] = 0.0
    patience: Annotated[int, _help("epochs without a gain before fine-tuning stops", ge=1)] = 3
    hidden: Annotated[
        int, _help("width of a hidden layer in the fine-tuned head", ge=0, le=16_384)
    ] = 0

    sensitivity: Annotated[
        float, _help("choose a threshold with this sensitivity, such as 0.9", ge=0, lt=1)
    ] = 0.0
    specificity: Annotated[float, _help("or one with this specificity", ge=0, lt=1)] = 0.0
    coverage: Annotated[
        float, _help("how often a set of diagnoses holds the true one", ge=0.5, lt=1)
    ] = 0.9
    subgroups: Annotated[Names, _help("columns to report performance by, such as sex,site")] = ()
    readers: Annotated[Names, _help("columns of readers' calls, to test non-inferiority")] = ()
    margin: Annotated[float, _help("margin for non-inferiority to readers", gt=0, lt=1)] = 0.1
    baseline: Annotated[
        Names, _help("columns, such as a clinical grade, to score alone and not to learn from")
    ] = ()
    saliency: Annotated[
        Literal["quick", "xrai", "gradients", "none"],
        _help("how images are explained; none keeps all images out of the report"),
    ] = "quick"
    audit: Annotated[bool, _help("look for leaks, shortcuts and shift")] = True

    rule: Annotated[
        Names, _help('a rule to compare with, as "CLASS: CONDITION" or light, ada, complicated')
    ] = ()
    rule_column: Annotated[Names, _help('your column for a rule, as "NAME=COLUMN [UNIT]"')] = ()
    maps: Annotated[bool, _help("draw UMAP and t-SNE maps of the patients")] = False
    permutations: Annotated[
        int, _help("most shuffled rows to score for permutation importance", ge=0)
    ] = 6000

    def for_input(self, setting: str, name: str) -> str:
        """Of a setting such as `igg=1,c3=2` or plain `2`, the value for one input."""
        pairs = [split_pair(text) for text in getattr(self, setting)]
        own = [value for key, value in pairs if key.casefold() == name.casefold()]
        return [*own, *(value for key, value in pairs if not key), ""][0]


SETTINGS = {field.name: field for field in msgspec.structs.fields(Recipe)}


def choices_of(name: str) -> list[str]:
    """The words that a setting can be; none if it takes others too."""
    kind = get_args(SETTINGS[name].type)[0]
    words = [word for part in (kind, *get_args(kind)) for word in get_args(part)]
    return [word for word in words if isinstance(word, str)]


def split_pair(text: str) -> tuple[str, str]:
    key, equals, value = text.partition("=")
    return (key.strip(), value.strip()) if equals and not Path(text).exists() else ("", text)


def without_paths(recipe: Recipe) -> Recipe:
    """The settings with files named, but not the folders that they are in, for sharing."""

    def bare(text: str) -> str:
        return Path(text).name if Path(text).exists() else text

    masks = [f"{key}={bare(value)}".lstrip("=") for key, value in map(split_pair, recipe.mask)]
    return msgspec.structs.replace(recipe, encoder=bare(recipe.encoder), mask=tuple(masks))


def make_recipe(source: str | Path | Recipe | None, settings: Mapping[str, Any]) -> Recipe:
    """A validated recipe: a built-in name or a TOML file, overridden by `settings`."""
    merged = msgspec.structs.asdict(source) if isinstance(source, Recipe) else _read(source)
    merged |= {key: value for key, value in settings.items() if value is not None}
    problems = Problems()
    for key, value in merged.items():
        with problems:
            merged[key] = _converted(key, value)
    problems.raise_any()
    recipe = Recipe(**merged)
    if recipe.sensitivity and recipe.specificity:
        raise InputError("One threshold cannot fix both --sensitivity and --specificity.")
    return recipe


def _converted(key: str, given: Any) -> Any:
    """A setting in its own type, from what a command line, a TOML file or a program gave."""
    if key not in SETTINGS:
        raise InputError(f"There is no setting `{key}`. {suggestion(key, SETTINGS)}")
    value = given.tolist() if hasattr(given, "tolist") else given  # from NumPy or pandas
    field = SETTINGS[key]
    if key == "label" and isinstance(value, list | tuple):
        value = ",".join(map(str, value))
    elif field.default == ():
        value = _as_names(key, value)
    elif field.default is None or isinstance(field.default, str):
        value = str(value) if isinstance(value, Path | int | float) else value
    try:
        return msgspec.convert(value, field.type, strict=False)
    except msgspec.ValidationError:
        advice = _advice(key, value)
        raise InputError(f"Setting `{key}` is wrong: it cannot be `{given}`. {advice}") from None


def _as_names(key: str, value: Any) -> Any:
    if isinstance(value, Mapping):
        return [f"{name}={one}" for name, one in value.items()]
    if key in REPEATED and isinstance(value, str | Path):
        return [str(value)]
    if isinstance(value, str | int):
        return [name.strip() for name in str(value).split(",") if name.strip()]
    return [str(name) for name in value] if isinstance(value, Iterable) else value


def _advice(key: str, value: Any) -> str:
    """What to write instead of a value that does not suit a setting."""
    kind, meta = get_args(SETTINGS[key].type)
    if choices := choices_of(key):
        return suggestion(str(value), choices)
    if kind not in (int, float):
        return "Write true or false." if kind is bool else "Write text."
    percentage = re.fullmatch(r"(\d+(?:\.\d+)?) ?%?", str(value))
    is_share = 1 in (meta.lt, meta.le) and key != "learning_rate"
    if is_share and percentage and 1 < float(percentage[1]) < 100:
        return f"It is a share, so write {float(percentage[1]) / 100:g}."
    bounds = {"at least": meta.ge, "above": meta.gt, "at most": meta.le, "below": meta.lt}
    limits = [f"{words} {bound:,}" for words, bound in bounds.items() if bound is not None]
    return f"Write a {'whole ' if kind is int else ''}number that is {' and '.join(limits)}."


def flag(name: str) -> str:
    """A setting as the command line spells it."""
    return f"--{name.replace('_', '-')}"


def _read(source: str | Path | None) -> dict[str, Any]:
    if source is None:
        return {}
    named = {path.stem: path for path in sorted(BUILT_IN.glob("*.toml"))}
    path = named.get(str(source), Path(source))
    if not path.is_file():
        raise InputError(
            f"There is no recipe `{source}`. Name a .toml file or one of: {', '.join(named)}."
        )
    try:
        return tomllib.loads(path.read_text(encoding="utf-8-sig"))
    except ValueError as error:
        raise InputError(f"{path.name} is not a TOML recipe: {error}.") from None
