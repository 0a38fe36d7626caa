"""The build, the machine and the settings."""

import os
import platform
import re
import sys
from pathlib import Path

import threadpoolctl

from .. import _kernels
from .._api.runtime import show_config


def _cpu_name() -> str:
    listing = Path("/proc/cpuinfo")
    found = listing.exists() and re.search(r"^model name\s*: (.*)", listing.read_text(), re.MULTILINE)
    return found[1] if found else platform.processor() or platform.machine()


def show() -> None:
    show_config()
    print(f"module: {_kernels.__file__}")
    print(f"system: {platform.platform()}")
    print(f"CPU: {_cpu_name()}, {os.cpu_count()} logical cores")
    print(f"GIL: {'on' if getattr(sys, '_is_gil_enabled', lambda: True)() else 'off'}")
    for name, value in sorted(os.environ.items()):
        if name.startswith(("BLOCKOPS_", "OMP_", "GOMP_")):
            print(f"{name}={value}")


def show_thread_pools() -> None:
    print("Thread pools")
    for pool in threadpoolctl.threadpool_info():
        print(f"{pool['internal_api']}, {pool['num_threads']} threads: {pool['filepath']}")
