"""The optional libraries: without one, dxkit says how to install it."""

import sys
import tomllib

import pandas as pd
import pytest
from synthetic import FIXTURES, lab_table

import dxkit
from dxkit.core.extras import EXTRAS


@pytest.mark.parametrize(
    ("module", "options"),
    [
        ("distributed", {"cluster": "tcp://127.0.0.1:8786"}),
        ("onnxruntime", {"heads": "sklearn.svm.SVC"}),
    ],
)
def test_a_study_that_needs_an_extra_gives_the_install_command(module, options, monkeypatch):
    monkeypatch.setitem(sys.modules, module, None)
    with pytest.raises(dxkit.InputError, match=rf'pip install "dxkit\[{EXTRAS[module]}\]"'):
        dxkit.fit(lab_table(), **options)


def test_an_encoder_from_transformers_gives_the_install_command(monkeypatch):
    monkeypatch.setitem(sys.modules, "transformers", None)
    table = pd.DataFrame({"image": [FIXTURES / "synthetic-xray.png"]})
    with pytest.raises(dxkit.InputError, match=r'pip install "dxkit\[transformers\]"'):
        dxkit.embed(table, encoder=FIXTURES / "tiny-transformer", image_size=24)


def test_each_optional_library_is_in_its_extra_and_not_in_the_default_install():
    project = tomllib.loads((FIXTURES.parents[1] / "pyproject.toml").read_text())["project"]
    for module, extra in EXTRAS.items():
        assert any(line.startswith(module) for line in project["optional-dependencies"][extra])
        assert not any(line.startswith(module) for line in project["dependencies"])
