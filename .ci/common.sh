# Shared by the check scripts, which run from the root of the checkout.
set -euo pipefail

ROOT=$PWD
PYTHON=${PYTHON:-$ROOT/.venv/bin/python}
BUILDS=$ROOT/build/checks
WARNINGS="-Wall -Wextra -Werror"
# For checks of packaging and portability: it compiles several times as fast, into slow kernels.
QUICK="-DBO_QUICK_BUILD -Og"
# Tests that need no optional package.
CORE_TESTS=(tests -m "not slow" -k "not (torch or dask or jax or keras or xarray or README or attention.md)"
    --ignore-glob='tests/*_adapter' --ignore=tests/test_{examples,statistics_peers}.py)
# Those of them that put every kernel and loop to work.
KERNEL_TESTS=(tests/test_{stream,dropout,noise,methods,pooling_geometry,pooling_values,sparse}.py
    tests/test_{attention,block_reduce,statistics,sequences,views}.py tests/safety/test_float_mode.py -m "not slow")
# And those that put the binding to work, which is all that differs between Pythons.
BINDING_TESTS=(tests/test_{inputs,released_pickles,saved_formats}.py
    tests/safety/test_{native_arguments,thread_safety}.py -m "not slow")
# Spinning threads would starve each other, as the checks run more threads than there are cores.
export OMP_WAIT_POLICY=passive PIP_DISABLE_PIP_VERSION_CHECK=1

fail() {
    echo "FAILED: $*" >&2
    exit 1
}

# Shows a command's output only if it fails, without the compiler's command lines.
quietly() {
    local output
    output=$("$@" 2>&1) || fail "$*"$'\n'"$(grep -v -- " -c .* -o " <<<"$output" | tail -60)"
}

pip() {
    quietly "$PYTHON" -m pip "$@"
}

# Installs those of these Debian packages that are missing.
need_debian() {
    [ "$(dpkg-query --show --showformat='${db:Status-Status}\n' "$@" 2>&1 | sort -u)" = installed ] && return
    DEBIAN_FRONTEND=noninteractive flock /var/lock/blockops-apt sh -c \
        'apt-get update -qq && apt-get install -qq --no-install-recommends "$@"' sh "$@" >/dev/null
}

# Copies the working tree to a folder. Objects built there earlier are kept, and reused if current.
copy_sources() {
    mkdir -p "$1"
    find "$1" -mindepth 1 -maxdepth 1 ! -name build -exec rm -rf {} +
    git -C "$ROOT" ls-files -z --cached --others --exclude-standard |
        tar -C "$ROOT" --null --ignore-failed-read -T - -cf - | tar -C "$1" -xf -
}

# Enters a copy in $BUILDS/$1. An object's name tells its compiler and flags, so all copies share one folder.
enter_copy() {
    copy_sources "$BUILDS/$1"
    cd "$BUILDS/$1"
    mkdir -p "$ROOT/build/objects" build
    ln -sfn "$ROOT/build/objects" build/objects
    rm -rf build/lib.* build/bdist.*
}

# Builds a copy with the caller's CC and flags, and makes it the one that Python imports.
enter_build() {
    enter_copy "$1"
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
