#!/bin/bash
# Installs blockops as users do, into clean environments outside the checkout, and runs it there.
source .ci/common.sh

work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
copy_sources "$work/project"
cd "$work"
export BLOCKOPS_CFLAGS=$WARNINGS

oldest_python() {
    local candidate
    for candidate in python3.10 "${PYENV_ROOT:-$HOME/.pyenv}"/versions/3.10.*/bin/python; do
        if "$candidate" -c "import ensurepip" 2>/dev/null; then
            echo "$candidate"
            return
        fi
    done
    echo "Python 3.10 was not found, so $("$PYTHON" --version) stands in for it." >&2
    echo "$PYTHON"
}

check_installed() {
    local file package=("$work/$1"/lib/python3*/site-packages/blockops)
    expect_config "^${package[0]}/" "$1/bin/python"
    for file in py.typed _kernels.pyi; do
        [ -f "${package[0]}/$file" ] || fail "$file is missing from the $1 install"
    done
    expect_same_bits "$1/bin/python"
}

echo "A wheel from the sdist, by GCC, on the oldest Python and NumPy"
"$(oldest_python)" -m venv builder
builder/bin/pip install --quiet build
# With no option, build makes the sdist and then the wheel from that sdist.
CC=gcc builder/bin/python -m build --outdir dist project >build.log 2>&1 || fail "$(tail -50 build.log)"
builder/bin/python -m venv wheel
wheel/bin/pip install --quiet dist/*.whl "numpy==1.26.*" threadpoolctl==3.2.0 ml_dtypes
check_installed wheel
expect_config "NumPy 1\.26\." wheel/bin/python
expect_config "OpenMP: [0-9]+" wheel/bin/python
wheel/bin/pip install --quiet --upgrade "pip>=25.1"
wheel/bin/pip install --quiet --group project/pyproject.toml:test "numpy==1.26.*"
# The onnx that we test with needs Python 3.11.
(cd project && ../wheel/bin/python -m pytest -q "${CORE_TESTS[@]}" --seeds=30 --ignore=tests/test_onnx.py)

echo "An install from a git URL, by a Clang that has no OpenMP"
git -C project init --quiet
git -C project add --all
git -C project -c user.name=check -c user.email=check@example.invalid commit --quiet --message "Working tree"
"$PYTHON" -m venv from-git
CC=$ROOT/.ci/clang-without-openmp from-git/bin/pip install --quiet "git+file://$work/project" ml_dtypes
check_installed from-git
expect_config "OpenMP: not available" from-git/bin/python
expect_config "^threads: 1$" from-git/bin/python
