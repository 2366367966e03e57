"""Validated, calibrated diagnostic models from small cohorts. Not a medical device."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

__version__ = "0.1.0"

if TYPE_CHECKING:
    from dxkit.checking import Check as Check
    from dxkit.checking import check as check
    from dxkit.demos.running import demo as demo
    from dxkit.embedding import embed as embed
    from dxkit.errors import InputError as InputError
    from dxkit.explaining import explain as explain
    from dxkit.fitting import fit as fit
    from dxkit.heads.networks import ContrastiveClassifier as ContrastiveClassifier
    from dxkit.heads.networks import NetworkClassifier as NetworkClassifier
    from dxkit.model import Model as Model
    from dxkit.model import load as load
    from dxkit.model import predict as predict
    from dxkit.recipe import Recipe as Recipe
    from dxkit.study import Study as Study

# Imported on first use, so that each command loads only what it needs.
_HOMES = {
    "Check": "checking",
    "ContrastiveClassifier": "heads.networks",
    "InputError": "errors",
    "Model": "model",
    "NetworkClassifier": "heads.networks",
    "Recipe": "recipe",
    "Study": "study",
    "check": "checking",
    "demo": "demos.running",
    "embed": "embedding",
    "explain": "explaining",
    "fit": "fitting",
    "load": "model",
    "predict": "model",
}
__all__ = list(_HOMES)


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'dxkit' has no attribute {name!r}")
    return getattr(import_module(f"dxkit.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return [*__all__, "__version__"]
