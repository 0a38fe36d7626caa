"""Times a clean build of each commit that is named, such as `python -m bench.build_time HEAD fdb6e9d`."""

import resource
import subprocess
import sys
import tempfile
import time


def build_seconds(commit: str) -> tuple[float, float]:
    """By the clock, and of CPU."""
    with tempfile.TemporaryDirectory() as folder:
        archive = subprocess.run(["git", "archive", commit], capture_output=True, check=True).stdout
        subprocess.run(["tar", "-x"], cwd=folder, input=archive, check=True)
        start, used = time.perf_counter(), sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])
        subprocess.run([sys.executable, "setup.py", "build_ext"], cwd=folder, capture_output=True, check=True)
        return time.perf_counter() - start, sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2]) - used


if __name__ == "__main__":
    for name in sys.argv[1:] or ["HEAD"]:
        print("{}: {:.0f} s, and {:.0f} s of CPU".format(name, *build_seconds(name)), flush=True)
