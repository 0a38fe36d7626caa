# Every target sets up what it needs in .venv. `make test PYTEST_ARGS="-k sparse"` passes options on.
SHELL := bash
PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin
# Under `make --jobs`, two installs into one environment must take turns.
PIP := $(shell command -v flock >/dev/null && echo flock $(VENV)) $(BIN)/pip install --quiet --disable-pip-version-check
NATIVE := setup.py $(shell find src -name '*.[ch]' -o -name '*.pyx' -o -name '*.pxi')

.PHONY: test quick demo bench sweep neighbours choices versus contention lint docs adapters
.PRECIOUS: $(VENV)/.extra-%

test: $(VENV)/.built $(VENV)/.extra-test
	$(BIN)/python -m pytest $(PYTEST_ARGS)

# For daily work: lint, and the tests that need no adapter.
quick: lint $(VENV)/.built $(VENV)/.extra-test
	source .ci/common.sh && $(BIN)/python -m pytest -q "$${CORE_TESTS[@]}" $(PYTEST_ARGS)

demo: $(VENV)/.built $(VENV)/.extra-examples
	$(BIN)/python examples/digits.py

bench: $(VENV)/.built $(VENV)/.extra-bench
	$(BIN)/python -m bench $(BENCH_ARGS)

sweep: $(VENV)/.built $(VENV)/.extra-bench
	$(BIN)/python -m bench.sweep $(BENCH_ARGS)

neighbours: $(VENV)/.built $(VENV)/.extra-bench
	$(BIN)/python -m bench.neighbours $(BENCH_ARGS)

choices: $(VENV)/.built $(VENV)/.extra-bench
	$(BIN)/python -m bench.choices $(BENCH_ARGS)

# OTHER is the src folder of another built tree.
versus: $(VENV)/.built $(VENV)/.extra-bench
	$(BIN)/python -m bench.versus $(OTHER) $(BENCH_ARGS)

contention: $(VENV)/.built $(VENV)/.extra-bench
	$(BIN)/python -m bench.contention

lint: $(VENV)/.extra-lint adapters
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	PATH="$(abspath $(BIN)):$$PATH" cython-lint src/blockops/_kernels.pyx src/blockops/native/*.pxi
	git ls-files -z '*.[ch]' | xargs -0 $(BIN)/clang-format --dry-run --Werror
	$(BIN)/mypy
	PYTHONPATH=src $(BIN)/lint-imports --no-cache

# Writes the manual to build/site/. A warning or a broken link fails.
docs: $(VENV)/.built $(VENV)/.extra-docs
	rm -rf build/site docs/reference
	$(BIN)/sphinx-build --quiet --fail-on-warning --conf-dir docs . build/site

# With these installed, `make test` also tests the adapters and the examples.
adapters: $(addprefix $(VENV)/.extra-,torch dask jax keras xarray peers examples)

$(VENV)/.created:
	$(PYTHON) -m venv $(VENV)
	$(PIP) --upgrade "pip>=25.1" "setuptools>=77" "Cython>=3.1" numpy threadpoolctl
	touch $@

$(VENV)/.built: $(NATIVE) pyproject.toml $(VENV)/.created
	@echo "Compiling the kernels; the first time takes a few minutes."
	$(PIP) --no-build-isolation --no-deps --editable .
	touch $@

$(VENV)/.extra-%: pyproject.toml $(VENV)/.created
	$(PIP) --group $*
	touch $@

include .ci/checks.mk
