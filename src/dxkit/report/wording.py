"""Results in words: the summary for a reader who is no statistician, and the methods."""

import statistics
from typing import Any

from dxkit.errors import count, listing
from dxkit.evaluation.bootstrap import Estimate

Results = dict[str, Any]
SETS = {"cv": "cross-validation", "test": "the external cohort"}
RULE_OUTCOMES = (
    ("true positive", "#009e73"),
    ("false positive", "#d55e00"),
    ("false negative", "#0072b2"),
    ("true negative", "#c3cad2"),
    ("unknown", "#e9d9a8"),
)
METRICS = {
    "auroc": ("AUROC", "0.5 is chance, 1 is a perfect ranking"),
    "auroc_macro": ("AUROC, macro", "mean over classes; 0.5 is chance, 1 is perfect"),
    "auroc_weighted": ("AUROC, weighted", "larger classes count for more"),
    "auroc_micro": ("AUROC, micro", "all classes pooled; flattered by a common class"),
    "auprc": ("AUPRC", "chance is the prevalence"),
    "auprc_macro": ("AUPRC, macro", "mean over classes of the average precision"),
    "sensitivity": ("Sensitivity", "positive cases that were called positive"),
    "specificity": ("Specificity", "negative cases that were called negative"),
    "ppv": ("PPV", "positive calls that were right"),
    "npv": ("NPV", "negative calls that were right"),
    "accuracy": ("Accuracy", "the likeliest class was right"),
    "top2_accuracy": ("Top-2 accuracy", "one of the two likeliest was right"),
    "balanced_accuracy": ("Balanced accuracy", "mean sensitivity of the classes"),
    "kappa": ("Cohen’s kappa", "agreement beyond chance; 0 is none"),
    "log_loss": ("Log loss", "error of the probabilities; lower is better"),
    "brier": ("Brier score", "squared error of the probabilities; lower is better"),
    "ece": ("Calibration error (ECE)", "gap between confidence and accuracy; 0 is ideal"),
    "calibration_slope": ("Calibration slope", "1 is ideal; below 1, risks are too extreme"),
    "calibration_intercept": ("Calibration intercept", "0 is ideal; below 0, risks are too high"),
}


def decimal(value: float, digits: int = 3) -> str:
    """A number that is never rounded up to a perfect 1, nor to a negative zero."""
    if round(value, digits) == 1 and value < 1 - 1e-9:
        return decimal(value, digits + 1) if digits < 4 else ">0.9999"
    return f"{round(value, digits) + 0.0:.{digits}f}".replace("-", "−")


def bounds(estimate: Estimate, digits: int = 3) -> str:
    if estimate["low"] is None or estimate["high"] is None:
        return "no interval"
    return f"{decimal(estimate['low'], digits)} to {decimal(estimate['high'], digits)}"


def interval(estimate: Estimate, digits: int = 3) -> str:
    if estimate["value"] is None:
        return "not estimable"
    return f"{decimal(estimate['value'], digits)} ({bounds(estimate, digits)})"


def spread(values: list[Any]) -> str:
    """The mean and standard deviation of a metric over repeats."""
    if None in values:
        return "not estimable"
    return f"{decimal(statistics.mean(values))} ± {decimal(statistics.stdev(values))}"


def percent(value: float) -> str:
    return f"{min(value, 0.99) if value < 1 else value:.0%}"


def size(cohort: Results) -> str:
    cases, patients = cohort["cases"][0], cohort["patients"][0]
    return count(patients, "patient") + (f" ({cases:,} cases)" if cases != patients else "")


def summary(results: Results) -> list[str]:
    """A few short paragraphs that say what was found."""
    cohort, classes = results["cv"]["cohort"], results["classes"]
    pictures = list(results["encodings"])
    inputs = [f"the pictures in `{name}`" for name in pictures]
    if measured := len(cohort["features"]) - len(pictures):
        inputs.insert(0, count(measured, "measurement"))
    task = f"{len(classes)} classes apart"
    if len(classes) == 2:
        first, second = sorted(classes, key=lambda name: name != results["positive"])
        task = f"{_class_name(results, first)} from {_class_name(results, second)}"
    paragraphs = [results["settings"]["source"]] * bool(results["settings"]["source"])
    paragraphs += [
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
    return f"`{results['label']} = {name}`" if len(name) < 3 else f"`{name}`"


def _findings(results: Results, name: str) -> str:
    part, positive = results[name], results["positive"]
    metrics, two = part["metrics"], len(results["classes"]) == 2
    where = SETS[name] + (f" of {size(part['cohort'])}" if name == "test" else "")
    area = metrics["auroc_macro"]
    if area["value"] is None:
        sentences = [f"In {where}, there are too few patients of each class for an AUROC."]
    else:
        sentences = [
            f"In {where}, the {'' if two else 'mean '}AUROC was {decimal(area['value'])} (95% "
            f"interval {bounds(area)}): a case with a diagnosis got a higher probability of it "
            f"than a case without {percent(area['value'])} of the time, where chance is 50%."
        ]
    commonest = max(part["cohort"]["cases"][1:]) / part["cohort"]["cases"][0]
    sentences.append(
        f"The likeliest class was right in {percent(metrics['accuracy']['value'])} of cases; "
        f"always naming the commonest would be right in {percent(commonest)}."
    )
    if positive is not None and (one := part["classes"][positive])["estimable"]:
        sentences.append(
            f"It found {percent(one['sensitivity']['value'])} of "
            f"{_class_name(results, positive)} cases and cleared "
            f"{percent(one['specificity']['value'])} of the others."
        )
    return " ".join([*sentences, _calibration(results, part)]).strip()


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
    if faults:
        parts = [f"{fault} for {listing(names, 3)}" for fault, names in faults.items()]
        return f"Its probabilities were {'; '.join(parts)}."
    return "Its probabilities showed no clear miscalibration." if judged else ""


def methods(results: Results) -> list[str]:
    """What was run, in the order in which it ran."""
    settings, sentences = results["settings"], []
    if "measurements" in results["weights"]:
        scaled, fill = {
            "power": ("power-transformed and standardised", "median"),
            "range": ("clipped to their 5th and 95th percentiles and scaled by that range", "mode"),
        }[settings["scaling"]]
        sentences.append(
            f"Numbers were {scaled}, and categories became indicators. A missing number became "
            f"the training {fill}, with an indicator that it was missing."
        )
    for name, encoding in results["encodings"].items():
        encoder = encoding["encoder"]
        layers = "several depths" if encoder["pooling"] == "depths" else "its last layer"
        sentences.append(
            f"Pictures in `{name}` were resized to {encoder['size']} pixels square and described "
            f"by the frozen network `{encoder['name']}` ({layers}, {encoding['precision']})."
        )
    for name, weights in results["weights"].items():
        shares = [f"{head} {w / sum(weights.values()):.0%}" for head, w in weights.items()]
        sentences.append(f"The final model’s heads for `{name}` weigh: {', '.join(shares)}.")
    for fused in results["fusion"][:1]:
        parts = [f"`{name}` {weight:.2f}" for name, weight in fused.items()]
        sentences.append(
            f"Inputs were fused with weights {', '.join(parts)}; a case that lacks one is "
            "predicted from the rest."
        )
    folds = f"given by `{settings['fold']}`" if settings["fold"] else "stratified by class"
    return [
        " ".join(sentences),
        f"Performance was estimated in {results['folds']} folds of whole patients, {folds}. "
        "Imputation, scaling, heads, blending, calibration and fusion were all fitted inside "
        "each fold, the last three on predictions from inner folds, so the figures describe the "
        "whole procedure. The delivered model repeats it on all patients. A call is the likeliest "
        f"class. Intervals are 95% percentile intervals of {settings['resamples']:,} bootstrap "
        "resamples of patients, or exact binomial ones where every resample agreed. They reflect "
        "which patients were scored, not how the model would vary if it were trained again.",
    ]
