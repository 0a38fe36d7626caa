#!/bin/bash
# Tests the host's wheel with the JAX and Flax that a new user gets, which need a newer Python than ours.
source .ci/platforms.sh
use_platform "$HOST_PLATFORM"
need_conda newest-jax "$HOST_PLATFORM" python=3.13
leave_checkout
# A test compares our declarations with the header that jaxlib ships.
install -D "$ROOT"/src/blockops/jax/native/xla.h src/blockops/jax/native/xla.h

"$ENVIRONMENTS/newest-jax/bin/python" -m venv "$WORK/venv"
python=$WORK/venv/bin/python
wheel=("$ROOT"/dist/*-"$TAG".whl)
# JAX stores an exported program with flatbuffers.
quietly "$python" -m pip install --no-compile --only-binary :all: "${wheel[0]}[flax]" "jax>=0.12" \
    flatbuffers "${TEST_PACKAGES[@]}"
"$python" -m pip list | grep -E "^(jax|jaxlib|flax) "
tests=(tests/jax_adapter "tests/test_docs.py::test_page[jax.md]")
# NNX uses JAX's private names, so Flax may lag behind: 0.12.12 cannot import it on JAX 0.12.2.
if ! "$python" -c "import flax.nnx" 2>/dev/null; then
    echo "Flax cannot import its own NNX with this JAX, so only Linen is tested"
    tests+=(--ignore=tests/jax_adapter/test_jax_nnx.py -k "not nnx.Dropout"
        --deselect=tests/jax_adapter/test_jax_released.py::test_functions)
fi
"$python" -m pytest -q "${tests[@]}" "$@"
