"""One default fit of AutoGluon MultiModal on a timm backbone. Prints its seconds."""

import sys
import tempfile
import time

import pandas as pd
from autogluon.multimodal import MultiModalPredictor

if __name__ == "__main__":
    train, test, backbone, out = sys.argv[1:]
    with tempfile.TemporaryDirectory() as folder:
        predictor = MultiModalPredictor("label", path=f"{folder}/model", verbosity=0)
        start = time.perf_counter()
        predictor.fit(
            pd.read_csv(train)[["image", "label"]],
            hyperparameters={"model.timm_image.checkpoint_name": backbone},
        )
        seconds = time.perf_counter() - start
        predictions = predictor.predict_proba(pd.read_csv(test)[["image"]])
    predictions.add_prefix("p_").to_csv(out, index=False)
    print(seconds)
