"""netcal's six calibrators on the scores in an npz file. Writes their outputs and seconds."""

import sys
import time

import numpy as np
from netcal.binning import BBQ, HistogramBinning, IsotonicRegression
from netcal.scaling import BetaCalibration, LogisticCalibration, TemperatureScaling

KINDS = {
    "temperature": TemperatureScaling,
    "logistic": LogisticCalibration,
    "beta": BetaCalibration,
    "isotonic": IsotonicRegression,
    "histogram": lambda: HistogramBinning(20),
    "BBQ": BBQ,
}

if __name__ == "__main__":
    given, results = np.load(sys.argv[1]), {}
    for name, kind in KINDS.items():
        kind().fit(given["scores"], given["labels"])  # once, to warm it up
        start = time.perf_counter()
        (fitted := kind()).fit(given["scores"], given["labels"])
        results[f"{name} seconds"] = time.perf_counter() - start
        results[name] = fitted.transform(given["scores"])
    np.savez(sys.argv[2], **results)
