"""What Linux tells of this process. Elsewhere these files are missing, and nothing is limited."""

import math
import sys
from itertools import product
from pathlib import Path

_PF_FORKNOEXEC = 0x40


def _read(path: Path) -> str:
    try:
        return path.read_text(errors="replace")
    except OSError:
        return ""


def was_forked() -> bool:
    """Whether this process is a fork without exec, whose OpenMP runtime may have lost its threads."""
    fields = _read(Path("/proc/self/stat")).rpartition(")")[2].split()
    # Under Wine the file is that of Wine's server.
    return sys.platform == "linux" and bool(fields and int(fields[6]) & _PF_FORKNOEXEC)


def cpu_quota(root: Path = Path("/")) -> int | None:
    """The CPUs' worth of time that the tightest enclosing cgroup allows, rounded up."""
    quotas = []
    for line in _read(root / "proc/self/cgroup").splitlines():
        _, controllers, group = line.split(":", 2)
        if controllers and "cpu" not in controllers.split(","):
            continue
        names = ["cpu.cfs_quota_us", "cpu.cfs_period_us"] if controllers else ["cpu.max"]
        own = Path(group.lstrip("/"))
        # A mount may list its controllers in another order, or have only a link named for one of them.
        mounts = {controllers, "cpu,cpuacct", "cpuacct,cpu", "cpu"} if controllers else {""}
        for mount, folder in product(mounts, [own, *own.parents]):
            limit = " ".join(_read(root / "sys/fs/cgroup" / mount / folder / name) for name in names).split()
            if len(limit) == 2 and limit[0].isdigit():
                quotas.append(math.ceil(int(limit[0]) / int(limit[1])))
    return min(quotas, default=None)
