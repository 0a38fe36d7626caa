# Shared by the check scripts, which run from the root of the checkout.
set -euo pipefail

ROOT=$PWD
PYTHON=${PYTHON:-$ROOT/.venv/bin/python}
BUILDS=$ROOT/build/checks
WARNINGS="-Wall -Wextra -Werror"
# Tests that need neither PyTorch, Dask nor scikit-learn.
CORE_TESTS=(tests -m "not slow" -k "not torch and not dask and not README and not attention.md"
    --ignore=tests/torch_adapter --ignore=tests/dask_adapter --ignore=tests/test_examples.py)
# Those of them that put every kernel and loop to work.
KERNEL_TESTS=(tests/test_{stream,dropout,methods,pooling_geometry,pooling_values,sparse}.py
    tests/test_{attention,block_reduce,sequences,views}.py -m "not slow")
# Spinning threads would starve each other, as the checks run more threads than there are cores.
export OMP_WAIT_POLICY=passive PIP_DISABLE_PIP_VERSION_CHECK=1

fail() {
    echo "FAILED: $*" >&2
    exit 1
}

# Copies the working tree to a folder. Objects built there earlier are kept, and reused if current.
copy_sources() {
    mkdir -p "$1"
    find "$1" -mindepth 1 -maxdepth 1 ! -name build -exec rm -rf {} +
    git -C "$ROOT" ls-files -z --cached --others --exclude-standard |
        tar -C "$ROOT" --null --ignore-failed-read -T - -cf - | tar -C "$1" -xf -
}

# Builds a copy in $BUILDS/$1 with the caller's CC and flags, and makes it the one that Python imports.
enter_build() {
    copy_sources "$BUILDS/$1"
    cd "$BUILDS/$1"
    rm -rf build/lib.*
    "$PYTHON" setup.py --quiet egg_info build_ext --inplace
    export PYTHONPATH=$PWD/src
}

# Usage: expect_config PATTERN PYTHON...
expect_config() {
    local config
    config=$("${@:2}" -c "import blockops; print(blockops.__file__); blockops.show_config()")
    grep -E -- "$1" <<<"$config" || fail "no line matches '$1' in: $config"
}

# Usage: expect_same_bits PYTHON...
expect_same_bits() {
    "$@" "$ROOT/tests/digest.py" --check "$BUILDS/digest.json"
}
