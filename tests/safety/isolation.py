"""Runs code in a new interpreter, where it may hang, fork or change process-wide settings."""

import os
import signal
import subprocess
import sys
import textwrap

import pytest

linux_only = pytest.mark.skipif(sys.platform != "linux", reason="reads /proc or sets a Linux limit")


def run_python(*parts, seconds=120, **variables):
    """What the code printed. It must succeed in time."""
    environment = {name: value for name, value in os.environ.items() if name != "OMP_NUM_THREADS"}
    with subprocess.Popen(
        [sys.executable, "-c", "\n".join(map(textwrap.dedent, parts))],
        env=environment | variables,
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        text=True,
        start_new_session=True,
    ) as process:
        try:
            output, errors = process.communicate(timeout=seconds)
        except subprocess.TimeoutExpired:
            # The whole group, as it is a forked child that hangs.
            os.killpg(process.pid, signal.SIGKILL)
            pytest.fail(f"still running after {seconds} seconds")
    assert process.returncode == 0, errors
    return output.strip()
