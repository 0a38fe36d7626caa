"""`python -m blockops`."""

import re
import subprocess
import sys

import numpy as np
import pytest

import blockops as bo
from blockops import reference
from blockops._report import answers, timings

WITHOUT_PEERS = "import runpy, sys; sys.modules.update(torch=None, jax=None, cv2=None)"


def report(setting):
    code = f"{WITHOUT_PEERS}; {setting}; runpy.run_module('blockops', run_name='__main__')"
    return subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, timeout=300)


@pytest.mark.parametrize("name", answers.ANSWERS)
def test_the_known_answers_are_those_of_the_reference(name):
    known, call = answers.ANSWERS[name]
    assert answers.checksum(call(reference)) == known


def test_a_sound_installation_beside_a_broken_peer(tmp_path):
    (tmp_path / "cv2.py").write_text("raise OSError('no libGL')")
    done = report(f"del sys.modules['cv2']; sys.path.insert(0, {str(tmp_path)!r})")
    assert done.returncode == 0, done.stdout + done.stderr
    assert f"instruction set: {bo.isa()} " in done.stdout
    for isa in bo.available_isas():
        assert f"{isa} on 1 thread: right" in done.stdout
    assert re.findall(r"^(\w+) .*?(?: +\d+\.\d{3}){4}$", done.stdout, re.MULTILINE) == ["blockops", "numpy"]
    assert "cv2 failed: OSError('no libGL')" in done.stdout


def test_a_wrong_answer_is_named_and_fails():
    done = report("import blockops as bo; bo.min_pool = bo.max_pool")
    assert done.returncode == 1
    assert "portable on 1 thread: WRONG: wide min_pool\n" in done.stdout


@pytest.mark.parametrize(
    "name", ["numpy", *(pytest.param(name, marks=pytest.mark.slow) for name in ("torch", "jax", "cv2"))]
)
def test_a_peer_is_timed_on_the_same_work(name):
    pytest.importorskip(name)
    ours = timings.calls_of("blockops")
    for case, call in timings.calls_of(name).items():
        actual, expected = np.asarray(call()), ours[case]()
        assert (actual.shape, actual.dtype) == (expected.shape, expected.dtype)
        if case == timings.DROPOUT:
            assert np.mean(actual == 0) == pytest.approx(timings.P, abs=0.002)
            actual, expected = (np.where((actual != 0) & (expected != 0), y, 0) for y in (actual, expected))
        # The peers round a half up, and we to even.
        np.testing.assert_allclose(actual * 1.0, expected * 1.0, 1e-5, atol=int(case == timings.HALVING))


def test_the_version_is_the_one_that_is_reported(capsys):
    bo.show_config()
    assert f"blockops {bo.__version__}" in capsys.readouterr().out
