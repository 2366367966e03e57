"""AutoGluon Tabular's default preset on each fold. Prints the seconds spent in its fits alone."""

import sys
import tempfile
import time

import pandas as pd
from autogluon.tabular import TabularPredictor

table = pd.read_csv(sys.argv[1]).drop(columns="patient")
folds = table.pop("fold")
parts, seconds = [], 0.0
for fold in sorted(set(folds)):
    with tempfile.TemporaryDirectory() as folder:
        predictor = TabularPredictor(
            "label",
            eval_metric="log_loss",
            path=folder,
            verbosity=0,
            learner_kwargs={"label_count_threshold": 1},  # keep rare classes
        )
        start = time.perf_counter()
        predictor.fit(table[folds != fold])
        seconds += time.perf_counter() - start
        print(predictor.model_names(), file=sys.stderr)
        parts.append(predictor.predict_proba(table[folds == fold].drop(columns="label")))
pd.concat(parts).sort_index().fillna(0).add_prefix("p_").to_csv(sys.argv[2], index=False)
print(seconds)
