"""With weights on disk, nothing opens a network connection: not dxkit, nor what it loads.

strace sees every process and thread, native code included.
"""

import os
import shutil
import subprocess
import sys

import pytest
from synthetic import FIXTURES, image_table, lab_table

pytestmark = pytest.mark.skipif(not shutil.which("strace"), reason="needs strace")


def internet_calls(folder, *arguments):
    """Run Python as a new user, with none of the variables that switch telemetry off."""
    environment = {"PATH": os.environ["PATH"], "HOME": str(folder)}
    trace = [
        "strace",
        "-f",
        "--seccomp-bpf",
        "-o",
        folder / "trace",
        "-e",
        "trace=connect,sendto,sendmsg,sendmmsg",
    ]
    subprocess.run(
        [*trace, sys.executable, *arguments], env=environment, cwd=folder, check=True, timeout=180
    )
    return [line for line in (folder / "trace").read_text().splitlines() if "AF_INET" in line]


def test_the_trace_sees_a_connection(tmp_path):
    program = "import socket as s; a = s.create_server(('127.0.0.1', 0)); "
    program += "s.create_connection(a.getsockname())"
    assert internet_calls(tmp_path, "-c", program)


def test_no_command_opens_a_connection(tmp_path, encoder):
    repository = tmp_path / ".cache/huggingface/hub/models--timm--tiny.test"
    shutil.copytree(encoder["encoder"], repository / "snapshots" / ("a" * 40))
    (repository / "refs").mkdir()
    (repository / "refs/main").write_text("a" * 40)
    image_table(tmp_path, 20).to_csv(tmp_path / "cohort.csv", index=False)
    network = "--encoder timm/tiny.test --image-size 64"
    for command in (
        f"fit cohort.csv --out study --heads linear --resamples 100 {network}",
        "predict study cohort.csv --out p.csv",
        f"embed cohort.csv --out e.parquet {network}",
    ):
        assert internet_calls(tmp_path, "-m", "dxkit", *command.split()) == []
    assert (tmp_path / "e.parquet").exists()


def test_transformers_opens_no_connection(tmp_path):
    image_table(tmp_path, 2).to_csv(tmp_path / "cohort.csv", index=False)
    network = ["--encoder", FIXTURES / "tiny-transformer"]
    command = ["embed", "cohort.csv", "--out", "e.parquet", "--image-size", "32", *network]
    assert internet_calls(tmp_path, "-m", "dxkit", *command) == []


@pytest.mark.onnx
def test_onnx_opens_no_connection(tmp_path):
    lab_table(30).to_csv(tmp_path / "cohort.csv", index=False)
    command = "fit cohort.csv --out study --heads sklearn.svm.SVC --resamples 100"
    assert internet_calls(tmp_path, "-m", "dxkit", *command.split()) == []
