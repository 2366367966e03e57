"""What was found, for a reader who is no statistician."""

from dxkit.core.errors import count, listing
from dxkit.report.wording import (
    SETS,
    Results,
    aim,
    bounds,
    decimal,
    interval,
    percent,
    positive_class,
    size,
)

NOTABLE_EXCESS = 0.1
"""The gap between mean risk and prevalence from which a fold is named."""


def summary(results: Results) -> list[str]:
    """A few short paragraphs."""
    source = [results["settings"]["source"]] * bool(results["settings"]["source"])
    kinds = {"findings": _of_overview, "comparison": _of_overview, "curve": _of_curve}
    return source + kinds.get(results.get("kind", ""), _of_study)(results)


def _of_overview(results: Results) -> list[str]:
    lines = []
    for row in results["rows"]:
        parts = []
        for name in (name for name in SETS if row[name]):
            change = row[name].get("difference")
            against = f", {interval(change['auroc'])} from the first" if change else ""
            parts.append(f"{interval(row[name]['auroc'])} in {SETS[name]}{against}")
        lines.append(f"`{row['title']}`: AUROC {'; '.join(parts) or 'not estimable'}.")
    if within := listing(f"`{name}`" for name in results["within"]):
        lines.append(f"In cross-validation, each AUROC here compares cases within each {within}.")
    return lines


def _of_curve(results: Results) -> list[str]:
    lines = [
        f"`{line['encoder']}`, {line['head']}: mean AUROC "
        + ", ".join(
            f"{decimal(a)} from {n:,}" for n, a in zip(line["sizes"], line["mean"], strict=True)
        )
        + " labels."
        for line in results["series"]
    ]
    for row in results["savings"]:
        needed = {"at least": "at most", "less than": "more than", None: "about"}[row["bound"]]
        ratio = f", or {row['ratio']:.1f} times fewer" if row["ratio"] >= 1.05 else ""
        lines.append(
            f"What `{row['against']}` reaches from {row['size']:,} labels, `{row['encoder']}` "
            f"reaches from {needed} {row['needed']:,.0f}"
            f"{ratio if row['bound'] != 'less than' else ''} ({row['head']})."
        )
    return lines


def _of_study(results: Results) -> list[str]:
    cohort, classes = results["cv"]["cohort"], results["classes"]
    images = list(results["encodings"])
    inputs = [f"the images in `{name}`" for name in images]
    inputs += [f"the embeddings in `{name}`" for name in results["vectors"]]
    if measured := len(cohort["features"]) - len(inputs):
        inputs.insert(0, count(measured, "measurement"))
    task = f"{len(classes)} classes apart"
    if len(classes) == 2:
        first, second = sorted(classes, key=lambda name: name != results["positive"])
        task = f"{_class_name(results, first)} from {_class_name(results, second)}"
    paragraphs = [
        f"The model tells {task}, using "
        f"{' and '.join(inputs)}. It was developed on {size(cohort)}. Each patient was scored by "
        "a model that had never seen them.",
        _findings(results, "cv"),
    ]
    if "test" in results:
        return [*paragraphs, _findings(results, "test")]
    return [
        *paragraphs,
        "No external cohort was tested. Models usually do worse at another hospital, so these "
        "figures hold only for patients like these.",
    ]


def _class_name(results: Results, name: str) -> str:
    """A class as a sentence names it: a bare 1 would say nothing."""
    return f"`{results['label']} = {name}`" if len(name) < 3 or name == "yes" else f"`{name}`"


def _findings(results: Results, name: str) -> str:
    part, positive = results[name], results["positive"]
    metrics, two = part["metrics"], len(results["classes"]) == 2
    where = SETS[name] + (f" of {size(part['cohort'])}" if name == "test" else "")
    sentences = _discrimination(results, part, where)
    if not (two and part["threshold"]):
        commonest = max(part["cohort"]["cases"][1:]) / part["cohort"]["cases"][0]
        sentences.append(
            f"The likeliest class was right in {percent(metrics['accuracy']['value'])} of cases; "
            f"always naming the commonest would be right in {percent(commonest)}."
        )
    if positive is not None and (one := positive_class(results, name))["estimable"]:
        sentences.append(
            f"{f'At the threshold for {aim(results)}, it' if part['threshold'] else 'It'} found "
            f"{percent(one['sensitivity']['value'])} of {_class_name(results, positive)} cases and "
            f"cleared {percent(one['specificity']['value'])} of the others."
        )
    if marker := part["biomarker"]:
        sentences.append(
            f"Its estimate of log `{marker['name']}` had a correlation of "
            f"{interval(marker['correlation'], 2)} with the measured one."
        )
    return " ".join([*sentences, _calibration(results, part)]).strip()


def _discrimination(results: Results, part: Results, where: str) -> list[str]:
    area, by_fold = part["metrics"]["auroc_macro"], part["by_fold"]
    kind = "AUROC" if len(results["classes"]) == 2 else "mean AUROC"
    within = f" within each `{results['settings']['fold']}`" if by_fold else ""
    if area["value"] is None:
        sentences = [
            f"In {where}, too few patients of each class lie together for an AUROC{within}."
        ]
    else:
        sentences = [
            f"In {where}, the {kind}{within} was {decimal(area['value'])} (95% interval "
            f"{bounds(area)}): a case with a diagnosis got a higher probability of it than a case "
            f"without {percent(area['value'])} of the time, where chance is 50%."
        ]
    pooled = by_fold["pooled_auroc"]["value"] if by_fold else None
    if pooled is not None and (area["value"] is None or abs(pooled - area["value"]) >= 0.02):
        sentences.append(
            f"With all cases pooled it was {decimal(pooled)}, which also reflects how the folds "
            "differ from each other."
        )
    return sentences


def _calibration(results: Results, part: Results) -> str:
    names = [results["positive"]] if len(results["classes"]) == 2 else results["classes"]
    faults: dict[str, list[str]] = {}
    judged = False
    for name in names:
        one = part["classes"][name]
        for key, ideal, below, above in (
            ("calibration_slope", 1, "too extreme", "too cautious"),
            ("calibration_intercept", 0, "too high", "too low"),
        ):
            low, high = one[key]["low"], one[key]["high"]
            judged |= low is not None
            if low is not None and not low <= ideal <= high:
                faults.setdefault(below if high < ideal else above, []).append(f"`{name}`")
    by_fold = part["by_fold"]["folds"] if part["by_fold"] else {}
    off: dict[str, list[str]] = {}
    for fold, one in by_fold.items():
        excess = one["excess_risk"]
        is_clear = excess["low"] is not None and excess["low"] * excess["high"] > 0
        if is_clear and abs(excess["value"]) >= NOTABLE_EXCESS:
            off.setdefault("too high" if excess["value"] > 0 else "too low", []).append(f"`{fold}`")
    if len(results["classes"]) == 2:
        parts = [f"{' and '.join(faults)} for `{names[0]}`"] if faults else []
    else:
        parts = [f"{fault} for {listing(classes, 3)}" for fault, classes in faults.items()]
    parts += [f"{fault} in {listing(folds, 3)}" for fault, folds in off.items()]
    if parts:
        return f"Its probabilities were {'; '.join(parts)}."
    lead = "Over all folds, its" if by_fold else "Its"
    return f"{lead} probabilities showed no clear miscalibration." if judged else ""
