"""Kills, full disks and the cache."""

import errno
import subprocess
import sys
from contextlib import closing

import numpy as np
import pytest
from synthetic import image_table, lab_table, quick_fit

import dxkit
from dxkit.images import runtime
from dxkit.images.encoders.cache import Records
from dxkit.io.files import scratch
from dxkit.report import page


def test_what_a_killed_run_left_is_removed_and_what_a_live_one_uses_is_not(tmp_path):
    program = "import os, sys, pathlib; from dxkit.io.files import scratch\n"
    program += "with scratch(pathlib.Path(sys.argv[1])): os.kill(os.getpid(), 9)"
    subprocess.run([sys.executable, "-c", program, tmp_path], check=False)
    (left,) = tmp_path.iterdir()
    with scratch(tmp_path) as first, scratch(tmp_path):
        assert first.exists() and not left.exists()
    assert not list(tmp_path.iterdir())


def test_a_full_disk_leaves_the_old_study_whole(tmp_path, monkeypatch):
    def full(*_):
        raise OSError(errno.ENOSPC, "No space left on device")

    quick_fit(lab_table(), out=tmp_path)
    before = {path: path.read_bytes() for path in tmp_path.rglob("*.*")}
    monkeypatch.setattr(page, "write_report", full)
    with pytest.raises(OSError, match="No space"):
        quick_fit(lab_table(seed=1), out=tmp_path, overwrite=True)
    assert {path: path.read_bytes() for path in tmp_path.rglob("*.*")} == before


def test_the_cache_is_private_bounded_and_can_be_cleared(tmp_path, monkeypatch):
    monkeypatch.setenv("DXKIT_CACHE", str(tmp_path / "cache"))
    monkeypatch.setenv("DXKIT_CACHE_GB", "0.002")
    with closing(Records()) as first, closing(Records()) as second:
        for number in range(200):
            (first, second)[number % 2].put({str(number): bytes(50_000)})
        assert first.get("199") and first.get("0") is None
    (mine := tmp_path / "cache/notes.txt").write_text("not dxkit's")
    found = dxkit.cache()
    assert 10 < found.images < 40 and found.size < 2e6 and not found.folder.stat().st_mode & 0o77
    assert dxkit.cache(clear=True).images == 0 and mine.exists()


@pytest.mark.parametrize("cut", [0, 100, -100])
def test_a_damaged_model_gets_a_message(lab_study, tmp_path, cut):
    (tmp_path / "m.dxkit").write_bytes((lab_study / "study/model.dxkit").read_bytes()[:cut])
    with pytest.raises(dxkit.InputError, match="damaged"):
        dxkit.load(tmp_path / "m.dxkit")


def flip_bytes(path):
    content = bytearray(path.read_bytes())
    for position in range(len(content) // 2, len(content), 997):
        content[position] ^= 0x55
    path.write_bytes(content)


DAMAGE = {
    "overwritten": lambda path: path.write_bytes(b"not what it was" * 100),
    "cut short": lambda path: path.write_bytes(path.read_bytes()[: path.stat().st_size // 2]),
    "flipped": flip_bytes,
}


@pytest.fixture
def embed_afresh(encoder, tmp_path, monkeypatch):
    """Embeds the same images as a new process would, with a cache of its own."""
    monkeypatch.setenv("DXKIT_CACHE", str(tmp_path / "cache"))
    image_table(tmp_path, 24).to_csv(tmp_path / "t.csv", index=False)

    def embed():
        monkeypatch.setattr(runtime, "_open", {})
        return np.stack(dxkit.embed(tmp_path / "t.csv", **encoder)["image"])

    return embed


@pytest.mark.parametrize("damage", DAMAGE)
def test_a_damaged_cache_is_made_again(damage, embed_afresh):
    expected = embed_afresh()
    for path in dxkit.cache().folder.iterdir():
        DAMAGE[damage](path)
    for _ in range(2):
        np.testing.assert_array_equal(embed_afresh(), expected)
    assert (dxkit.cache().images, dxkit.cache().networks) == (24, 1)


def test_a_cache_that_cannot_be_written_is_passed_by(
    embed_afresh, encoder, tmp_path, monkeypatch, caplog
):
    expected = embed_afresh()
    monkeypatch.setenv("DXKIT_CACHE", str(tmp_path / "t.csv/cache"))  # not even root can make it
    with caplog.at_level("INFO", "dxkit"):
        np.testing.assert_allclose(embed_afresh(), expected, atol=1e-4)
    assert caplog.text.count("cannot be written") == 1
    assert dxkit.pretrain(tmp_path / "t.csv", out=tmp_path / "e", epochs=1, **encoder).exists()
