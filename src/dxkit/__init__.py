"""Validated, calibrated diagnostic models from small cohorts. Not a medical device."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

__version__ = "0.3.0"

if TYPE_CHECKING:
    from dxkit import segment as segment
    from dxkit.checking import Check as Check
    from dxkit.checking import check as check
    from dxkit.commands.demo import demo as demo
    from dxkit.comparing import compare as compare
    from dxkit.core.errors import InputError as InputError
    from dxkit.core.recipe import Recipe as Recipe
    from dxkit.curves.running import curve as curve
    from dxkit.embedding import embed as embed
    from dxkit.explaining import explain as explain
    from dxkit.fitting import fit as fit
    from dxkit.images.encoders.cache import cache as cache
    from dxkit.model import Model as Model
    from dxkit.model import load as load
    from dxkit.model import predict as predict
    from dxkit.models.calibration.calibrators import BBQCalibrator as BBQCalibrator
    from dxkit.models.calibration.calibrators import BetaCalibrator as BetaCalibrator
    from dxkit.models.calibration.calibrators import HistogramCalibrator as HistogramCalibrator
    from dxkit.models.calibration.calibrators import IsotonicCalibrator as IsotonicCalibrator
    from dxkit.models.calibration.calibrators import LogisticCalibrator as LogisticCalibrator
    from dxkit.models.calibration.calibrators import TemperatureCalibrator as TemperatureCalibrator
    from dxkit.models.heads.networks import ContrastiveClassifier as ContrastiveClassifier
    from dxkit.models.heads.networks import NetworkClassifier as NetworkClassifier
    from dxkit.pretraining import pretrain as pretrain
    from dxkit.recalibrating import recalibrate as recalibrate
    from dxkit.study import Study as Study
    from dxkit.web.serving import serve as serve

# Imported on first use, so that each command loads only what it needs.
_HOMES = {
    "BBQCalibrator": "models.calibration.calibrators",
    "BetaCalibrator": "models.calibration.calibrators",
    "HistogramCalibrator": "models.calibration.calibrators",
    "IsotonicCalibrator": "models.calibration.calibrators",
    "LogisticCalibrator": "models.calibration.calibrators",
    "TemperatureCalibrator": "models.calibration.calibrators",
    "Check": "checking",
    "ContrastiveClassifier": "models.heads.networks",
    "InputError": "core.errors",
    "Model": "model",
    "NetworkClassifier": "models.heads.networks",
    "Recipe": "core.recipe",
    "Study": "study",
    "cache": "images.encoders.cache",
    "check": "checking",
    "compare": "comparing",
    "curve": "curves.running",
    "demo": "commands.demo",
    "embed": "embedding",
    "explain": "explaining",
    "fit": "fitting",
    "load": "model",
    "predict": "model",
    "pretrain": "pretraining",
    "recalibrate": "recalibrating",
    "serve": "web.serving",
}
__all__ = [*_HOMES, "segment"]


def __getattr__(name: str) -> Any:
    if name == "segment":
        return import_module("dxkit.segment")
    if name not in _HOMES:
        raise AttributeError(f"module 'dxkit' has no attribute {name!r}")
    return getattr(import_module(f"dxkit.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return [*__all__, "__version__"]
