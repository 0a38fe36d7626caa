"""Freed results are reused, within a limit."""

import numpy as np
import pytest
from isolation import linux_only, run_python

import blockops as bo

MIB = 2**20


def test_a_freed_result_is_reused_and_a_live_one_is_not():
    x = np.ones(MIB, np.float32)
    first = bo.dropout(x, seed=1)
    address, view = first.ctypes.data, first[1:]
    del first
    second = bo.dropout(x, seed=2)
    assert second.ctypes.data != address
    del view
    assert bo.dropout(x, seed=3).ctypes.data == address


@linux_only
@pytest.mark.parametrize(("limit", "least", "most"), [(None, 80, 140), (0, -12, 12)])
def test_what_is_kept_stays_within_the_limit(limit, least, most):
    code = f"""
import mmap, numpy as np, blockops as bo
def resident(): return int(open("/proc/self/statm").read().split()[1]) * mmap.PAGESIZE
x = np.ones(11 * 2**20, np.float32)
if {limit} is not None:
    assert bo.limit_spare_memory({limit}) == 128 * 2**20
before = resident()
results = [bo.dropout(x[i:], seed=1) for i in range(6)]
del results
print(resident() - before)
"""
    # ASan would hold back what is freed.
    kept = run_python(code, ASAN_OPTIONS="detect_leaks=0:quarantine_size_mb=0")
    assert least * MIB < int(kept) < most * MIB


def test_a_negative_limit_is_refused():
    with pytest.raises(ValueError, match="nbytes must be at least 0, got -1"):
        bo.limit_spare_memory(-1)


@linux_only
@pytest.mark.parametrize(("setting", "is_advised"), [("0", False), ("1", True)])
def test_numpys_switch_for_huge_pages_is_honoured(setting, is_advised):
    code = """
import os, re, numpy as np, blockops as bo
y = bo.dropout(np.ones(2**21, np.float32), seed=1)
maps = open("/proc/self/smaps").read()
for start, end, flags in re.findall(r"(?ms)^(\\w+)-(\\w+) .*?^VmFlags:(.*?)$", maps):
    if int(start, 16) <= y.ctypes.data + 2**22 < int(end, 16):
        print("hg" in flags.split(), os.path.exists("/sys/kernel/mm/transparent_hugepage"))
"""
    advised, has_huge_pages = run_python(code, NUMPY_MADVISE_HUGEPAGE=setting).split()
    assert advised == str(is_advised and has_huge_pages == "True")
