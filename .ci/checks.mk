# The wheels, and the checks of CI and of a release. docs/testing.md says what each shows.
WHEELS := wheel-win-64 wheel-linux-aarch64 wheel-linux-64
HOST_WHEEL := wheel-linux-$(subst x86_64,64,$(shell uname -m))
OTHER_WHEEL := $(filter-out $(HOST_WHEEL),$(filter wheel-linux-%,$(WHEELS)))
# The longest come first, so that `make --jobs` ends with both cores at work.
RELEASE_CHECKS := check-cpus check-emulated check-windows check-sanitizers check-wheel check-clang \
	check-generic check-git-url check-free-threading check-dispatch check-macos check-workflow
CHECKS := $(RELEASE_CHECKS) check-newest-jax check-library
DIGEST := build/checks/digest.json
DIEHARDER_ARGS ?= -a -k 2 -Y 1
SCRIPT = PYTHON=$(abspath $(BIN))/python .ci
# Absolute, as some checks run in a copy of the checkout. Without the data, its test is skipped.
export DEEPPEP_DATA ?= $(realpath ../shared/data/deeppep/Sigma49)

.PHONY: test-slow test-torch test-adapters dieharder wheels ci-build ci-core ci-setup ci-adapters \
	release-checks check-kernels-sanitized $(WHEELS) $(CHECKS)

test-slow: $(VENV)/.built $(VENV)/.extra-test $(VENV)/.extra-slow adapters
	$(BIN)/python -m pytest -m slow $(PYTEST_ARGS)

# Between them, these two have every test that `make test` skips until the adapters are installed.
test-torch: $(VENV)/.built $(VENV)/.extra-test adapters
	$(BIN)/python -m pytest -q tests/torch_adapter tests/keras_adapter $(PYTEST_ARGS)

test-adapters: $(VENV)/.built $(VENV)/.extra-test adapters
	$(BIN)/python -m pytest -q tests/{jax,dask,xarray}_adapter \
		$$(grep -l importorskip tests/test_*.py tests/safety/test_*.py) $(PYTEST_ARGS)

wheels: $(WHEELS)

$(WHEELS): wheel-%: $(VENV)/.extra-wheels
	$(SCRIPT)/build-wheel.sh $*

# They compile the same objects.
$(HOST_WHEEL): $(VENV)/.built

$(DIGEST): $(VENV)/.built $(VENV)/.extra-test tests/digest.py tests/support.py $(shell find src -name '*.py')
	$(BIN)/python tests/digest.py --write $@

check-sanitizers check-wheel: adapters
check-wheel check-newest-jax: $(HOST_WHEEL)
check-cpus: $(HOST_WHEEL) $(OTHER_WHEEL)
check-emulated: $(OTHER_WHEEL)
check-windows: wheel-win-64 $(VENV)/.extra-torch
check-free-threading: $(VENV)/.extra-wheels
check-macos: $(VENV)/.extra-macos

$(CHECKS): $(DIGEST)
	$(SCRIPT)/$@.sh

check-kernels-sanitized: $(DIGEST)
	source .ci/common.sh && $(SCRIPT)/check-sanitizers.sh "$${KERNEL_TESTS[@]}"

# The stages of .ci/run. Nothing is installed into the environment under a running check.
ci-build: $(DIGEST) $(VENV)/.extra-wheels
ci-core: test check-kernels-sanitized check-library $(HOST_WHEEL)
ci-setup: adapters $(addprefix $(VENV)/.extra-,lint docs)
ci-adapters: test-torch test-adapters check-newest-jax lint docs demo

release-checks: adapters $(addprefix $(VENV)/.extra-,slow wheels macos) $(DIGEST)
	BLOCKOPS_NO_SKIPS=1 $(MAKE) --jobs=2 --keep-going --output-sync=target $(RELEASE_CHECKS) test-slow

# Generator 200 reads raw bytes from standard input.
dieharder: $(VENV)/.built
	$(BIN)/python .ci/mask_stream.py | dieharder -g 200 $(DIEHARDER_ARGS)
