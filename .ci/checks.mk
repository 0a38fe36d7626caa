# The wheels and the slow checks. docs/testing.md says what each shows.
WHEELS := wheel-win-64 wheel-linux-aarch64 wheel-linux-64
HOST_WHEEL := wheel-linux-$(subst x86_64,64,$(shell uname -m))
OTHER_WHEEL := $(filter-out $(HOST_WHEEL),$(filter wheel-linux-%,$(WHEELS)))
# The longest come first, so that `make --jobs` ends with both cores at work.
CI_CHECKS := check-cpus check-sanitizers check-wheel check-newest-jax check-clang check-generic \
	check-git-url check-free-threading check-library check-dispatch
PLATFORM_CHECKS := check-emulated check-windows check-macos
DIGEST := build/checks/digest.json
DIEHARDER_ARGS ?= -a -k 2 -Y 1
SCRIPT = PYTHON=$(abspath $(BIN))/python .ci

.PHONY: test-slow dieharder wheels ci-setup ci check-platforms $(WHEELS) $(CI_CHECKS) $(PLATFORM_CHECKS)

test-slow: $(VENV)/.built $(VENV)/.extra-test $(VENV)/.extra-slow adapters
	$(BIN)/python -m pytest -m slow $(PYTEST_ARGS)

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

$(CI_CHECKS) $(PLATFORM_CHECKS): $(DIGEST)
	$(SCRIPT)/$@.sh

check-platforms: $(PLATFORM_CHECKS)

# Everything that changes the environment, which must not happen under a running check.
ci-setup: adapters $(addprefix $(VENV)/.extra-,lint slow wheels) $(DIGEST)

ci: lint $(HOST_WHEEL) $(OTHER_WHEEL) test test-slow $(CI_CHECKS) demo

# Generator 200 reads raw bytes from standard input.
dieharder: $(VENV)/.built
	$(BIN)/python .ci/mask_stream.py | dieharder -g 200 $(DIEHARDER_ARGS)
