"""The heads by name. To add one, write a function from a task to a scorer and list it here."""

from collections.abc import Callable, Sequence
from pkgutil import resolve_name
from typing import Any

from dxkit.core.errors import InputError, suggestion
from dxkit.models.heads import foreign
from dxkit.models.heads.scorers import Scorer
from dxkit.models.heads.task import Task

Head = Callable[[Task], Scorer | foreign.Fitted]

# Named rather than imported, so that only a study with networks waits for torch.
HEADS = {
    "linear": "linear:fit_linear",
    "shrunk": "linear:fit_shrunk",
    "ridge": "linear:fit_ridge",
    "regression": "linear:fit_regression",
    "kernel": "linear:fit_kernel",
    "forest": "trees:fit_forest",
    "random-forest": "trees:fit_random_forest",
    "boosting": "trees:fit_boosting",
    "network": "networks:fit_network",
    "mlp": "networks:fit_mlp",
    "dense": "networks:fit_dense",
    "contrastive": "networks:fit_contrastive",
}
FOR_MEASUREMENTS = ("linear", "kernel", "forest", "boosting")
FOR_VECTORS = ("linear", "shrunk", "ridge")


def choose_heads(wanted: Sequence[Any]) -> dict[str, Head]:
    """Heads from built-in names, scikit-learn class names and classifier objects."""
    heads: dict[str, Head] = {}
    for item in wanted:
        if isinstance(item, str) and not item.startswith("sklearn."):
            if item not in HEADS:
                raise InputError(f"There is no head `{item}`. {suggestion(item, HEADS)}")
            heads[item] = resolve_name(f"dxkit.models.heads.{HEADS[item]}")
            continue
        estimator = foreign.find(item) if isinstance(item, str) else item
        name = type(estimator).__name__
        if not any(hasattr(estimator, method) for method in ("predict_proba", "decision_function")):
            raise InputError(f"The head {name} gives neither probabilities nor scores.")
        name = f"{name} {len(heads) + 1}" if name in heads else name
        heads[name] = foreign.Head(estimator)
    return heads


def head_names(wanted: Sequence[Any]) -> list[str]:
    """The same heads as text, for the settings that a study records."""
    return [head if isinstance(head, str) else " ".join(repr(head).split()) for head in wanted]
