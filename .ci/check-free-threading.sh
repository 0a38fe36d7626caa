#!/bin/bash
# Installs the sdist on free-threaded Python, and calls it from many threads at once.
source .ci/platforms.sh
need_conda free-threaded "$HOST_PLATFORM" python=3.14 python-freethreading
leave_checkout

copy_sources "$WORK/sources"
quietly "$PYTHON" -m build --sdist --no-isolation --outdir "$WORK" "$WORK/sources"
"$ENVIRONMENTS/free-threaded/bin/python" -m venv "$WORK/venv"
python=$WORK/venv/bin/python
BLOCKOPS_CFLAGS="$WARNINGS $QUICK" quietly "$python" -m pip install --no-compile "$WORK"/*.tar.gz "${TEST_PACKAGES[@]}"

# The adapters' native modules load without their frameworks.
"$python" - <<'END'
import importlib.util, pathlib, sys
import blockops

for path in pathlib.Path(blockops.__path__[0]).rglob("*.so"):
    if path.parent.name != "blockops":
        importlib.util.module_from_spec(importlib.util.spec_from_file_location(path.name.split(".")[0], path))
    assert not sys._is_gil_enabled(), path
    print(f"the GIL is off after {path.parent.name}/{path.name}")
END
expect_working "$python"
# The tests' own packages might turn it on.
PYTHON_GIL=0 "$python" -m pytest -q "${BINDING_TESTS[@]}" --seeds=10 "$@"
