"""A model file of each format opens and predicts as it did. Never write these files again."""

from pathlib import Path

import pandas as pd
import pytest

import dxkit
from dxkit.store import FORMAT

FIXTURES = Path(__file__).with_name("fixtures")


@pytest.mark.parametrize("version", range(1, FORMAT + 1))
def test_a_stored_model_predicts_as_it_did(version):
    found = dxkit.predict(FIXTURES / f"format-{version}.dxkit", FIXTURES / "synthetic-cases.csv")
    expected = pd.read_csv(FIXTURES / f"format-{version}.csv", keep_default_na=False)
    pd.testing.assert_frame_equal(found[expected.columns], expected, check_dtype=False, atol=2e-3)
