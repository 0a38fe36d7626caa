#!/bin/bash
# Installs the host's wheel as users do, with no compiler on the path, and runs it outside the checkout.
source .ci/platforms.sh
use_platform "$HOST_PLATFORM"
need_conda newest "$HOST_PLATFORM" python
leave_checkout

# Usage: install_wheel NAME PYTHON PIP_ARGUMENTS... Sets `python` to one that has nothing else on its path.
install_wheel() {
    local file venv=$WORK/$1
    "$2" -m venv "$venv"
    python=(env "PATH=$venv/bin" python)
    quietly "${python[@]}" -m pip install --no-compile --only-binary :all: "$ROOT"/dist/*-"$TAG".whl "${@:3}"
    site=$("${python[@]}" -c "import site; print(site.getsitepackages()[0])")
    for file in "$site"/blockops/{py.typed,_kernels.pyi} "$site"/blockops.libs/libgomp-* \
        "$site"/blockops-*.dist-info/licenses/LICENSE.libgomp.{txt,exception.txt}; do
        [ -f "$file" ] || fail "$file is missing from the wheel"
    done
}

echo "The oldest Python and NumPy"
install_wheel oldest "$ENVIRONMENT/bin/python" "${OLDEST_PACKAGES[@]}" "${TEST_PACKAGES[@]}" mypy
expect_config "^Python $OLDEST_PYTHON\..*NumPy 1\.26\." "${python[@]}"
expect_config "OpenMP: [0-9]+" "${python[@]}"
expect_working "${python[@]}"
# The onnx that we test with needs Python 3.11.
"${python[@]}" -m pytest -q "${CORE_TESTS[@]}" --seeds=10 --ignore=tests/test_onnx.py "$@"

echo "The newest Python and NumPy"
install_wheel newest "$ENVIRONMENTS/newest/bin/python" "${TEST_PACKAGES[@]}"
"${python[@]}" -m blockops
expect_working "${python[@]}"
"${python[@]}" -m pytest -q "${BINDING_TESTS[@]}" --seeds=10 "$@"

echo "The adapters, with the frameworks of the development environment"
install_wheel adapters "$PYTHON" --no-deps
"$PYTHON" -c "import os, torch; print(os.path.dirname(torch.__path__[0]))" >"$site/frameworks.pth"
expect_config "^$site/" "${python[@]}"
"${python[@]}" -m blockops | grep "^openmp, .*$site/blockops.libs/libgomp-"
"${python[@]}" -m pytest -q -m "" tests/test_docs.py::test_page \
    tests/safety/test_importing.py::test_one_team_of_threads_is_shared_with_torch "$@"
