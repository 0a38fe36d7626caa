# Interpreters, headers and libraries of each platform. Platforms go by their names in conda.
source .ci/common.sh

ENVIRONMENTS=$ROOT/build/environments
OLDEST_PYTHON=3.10
OLDEST_PACKAGES=("numpy==1.26.*" threadpoolctl==3.2.0)
TEST_PACKAGES=(pytest hypothesis ml_dtypes)
# mypy runs no kernel, and the onnx that we test with needs Python 3.11.
EMULATED_TESTS=("${CORE_TESTS[@]}" --ignore=tests/test_typing.py --ignore=tests/test_onnx.py)
case $(uname -m) in
x86_64) HOST_PLATFORM=linux-64 OTHER_PLATFORM=linux-aarch64 ;;
aarch64) HOST_PLATFORM=linux-aarch64 OTHER_PLATFORM=linux-64 ;;
*) fail "blockops supports x86-64 and AArch64" ;;
esac

# Usage: need_conda NAME PLATFORM PACKAGE... Unpacks them once, into $ENVIRONMENTS/NAME.
need_conda() {
    local folder=$ENVIRONMENTS/$1
    command -v micromamba >/dev/null || fail "micromamba must be on the path"
    mkdir -p "$ENVIRONMENTS"
    (
        flock 9
        [ "$(cat "$folder/.complete" 2>/dev/null)" = "$*" ] && exit
        rm -rf "$folder"
        micromamba create --yes --quiet --no-pyc \
            --override-channels --channel conda-forge --prefix "$folder" --platform "${@:2}"
        echo "$*" >"$folder/.complete"
    ) 9>"$ENVIRONMENTS/.lock"
}

# Sets ENVIRONMENT, which has the oldest Python that we support, and the names of a platform.
use_platform() {
    local packages=()
    PLATFORM=$1 ENVIRONMENT=$ENVIRONMENTS/$1
    case $PLATFORM in
    linux-64) MACHINE=x86_64 TAG=manylinux2014_x86_64 ;;
    linux-aarch64) MACHINE=aarch64 TAG=manylinux2014_aarch64 ;;
    win-64) MACHINE=x86_64 TAG=win_amd64 ;;
    osx-arm64) MACHINE=arm64 TAG=macosx_11_0_arm64 ;;
    *) fail "there is no platform '$PLATFORM'" ;;
    esac
    if [[ $PLATFORM = linux-* ]]; then
        packages=(libgomp libstdcxx "sysroot_$PLATFORM=2.17")
        SYSROOT=$ENVIRONMENT/$MACHINE-conda-linux-gnu/sysroot
    fi
    CONDA_OVERRIDE_GLIBC=2.17 CONDA_OVERRIDE_OSX=11.0 \
        need_conda "$PLATFORM" "$PLATFORM" "python=$OLDEST_PYTHON" "${packages[@]}"
}

# Usage: unpack_packages FOLDER REQUIREMENT... They are for the platform in use, and its Python.
unpack_packages() {
    pip install --target "$1" --no-compile --only-binary :all: --platform "$TAG" \
        --python-version $OLDEST_PYTHON "${@:2}"
}

# Enters a copy of the sources, whose modules will be built with the platform's headers and stable ABI.
enter_platform_copy() {
    [ -d "$ENVIRONMENT/headers/numpy" ] || unpack_packages "$ENVIRONMENT/headers" "numpy>=2"
    enter_copy "$1"
    local headers=$ENVIRONMENT/include/python$OLDEST_PYTHON
    [ "$PLATFORM" != win-64 ] || headers=$ENVIRONMENT/include
    cat >setup.cfg <<END
[global]
verbose = 0
[build]
build_lib = build/lib.wheel
[build_ext]
include_dirs = $headers:$ENVIRONMENT/headers/numpy/_core/include
[bdist_wheel]
py_limited_api = cp${OLDEST_PYTHON/./}
plat_name = $TAG
END
    BLOCKOPS_MODULE_CFLAGS=$(printf -- '-DPy_LIMITED_API=0x03%02X0000' "${OLDEST_PYTHON#3.}")
    # Cython's code for the stable ABI has one.
    BLOCKOPS_MODULE_CFLAGS+=" -Wno-unused-parameter -Wno-error=unused-parameter"
    export BLOCKOPS_MODULE_CFLAGS SETUPTOOLS_EXT_SUFFIX=.abi3.so
}

# Enters a temporary folder that has the tests and the docs, but not the package.
leave_checkout() {
    WORK=$(mktemp -d)
    trap 'rm -rf "$WORK"' EXIT
    copy_sources "$WORK/project"
    cd "$WORK/project"
    rm -r src
    unset PYTHONPATH
}

# Unpacks the wheel in use, with what its tests need, for a Python that cannot run pip quickly.
# pip reads a requirement's conditions for the host, so those of the old Python and of Windows are spelt out.
unpack_wheel() {
    unpack_packages "$WORK/$PLATFORM" "$ROOT"/dist/*-"$TAG".whl "${TEST_PACKAGES[@]}" \
        exceptiongroup tomli colorama "$@"
}

# Usage: expect_working PYTHON... It runs the README's first example, and gives the stored bits and today's.
expect_working() {
    awk '/^```python/ { inside = 1; next } inside && /^```/ { exit } inside' README.md >example.py
    grep -q blockops example.py
    "$@" example.py
    "$@" tests/digest.py --promised --check tests/saved/release_0_1/digest.json
    expect_same_bits "$@"
}
