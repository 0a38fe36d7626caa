# The slow checks. docs/testing.md says what each shows.
CHECKS := check-clang check-cpus check-generic check-library check-packages check-sanitizers
DIGEST := build/checks/digest.json
DIEHARDER_ARGS ?= -a -k 2 -Y 1

.PHONY: test-slow dieharder $(CHECKS)

test-slow: $(VENV)/.built $(VENV)/.extra-test $(VENV)/.extra-slow adapters
	$(BIN)/python -m pytest -m slow $(PYTEST_ARGS)

$(DIGEST): $(VENV)/.built $(VENV)/.extra-test tests/digest.py tests/support.py $(shell find src -name '*.py')
	$(BIN)/python tests/digest.py --write $@

check-sanitizers: adapters

$(CHECKS): $(DIGEST)
	PYTHON=$(abspath $(BIN))/python .ci/$@.sh

# Generator 200 reads raw bytes from standard input.
dieharder: $(VENV)/.built
	$(BIN)/python .ci/mask_stream.py | dieharder -g 200 $(DIEHARDER_ARGS)
