# Each target sets up what it needs in $(VENV). Pass options to pytest as in ARGS="-k softmax".
PYTHON ?= python3
VENV ?= .venv
ARGS ?=

BIN := $(VENV)/bin
PIP := $(BIN)/python -m pip install --quiet --disable-pip-version-check
PYTEST := $(BIN)/python -m pytest -q -n auto --maxprocesses 8 --dist worksteal

.PHONY: test conformance package mypy-range real-cupy lint workflow signatures bench gpu docs demo
.PHONY: neovim vsix test-slow processors

# These compile each kernel, or start other programs: MPI, Jupyter, mypy and pyright.
SLOW := tests/backend tests/distributed tests/notebook
SLOW += $(foreach name,examples modes strict_mypy,typing_tests/test_$(name).py)

test: $(VENV)/.dev
	$(PYTEST) $(addprefix --ignore ,$(SLOW) tests/conformance tests/package tests/neovim) $(ARGS)

test-slow: $(VENV)/.dev
	$(PYTEST) $(SLOW) $(ARGS)

conformance: $(VENV)/.torch
	$(PYTEST) tests/conformance $(ARGS)

# The same tests, with the kernels compiled for older x86 processors: one with AVX2, and any.
PROCESSOR_TESTS ?= tests/conformance
AVX2 := +sse2,+sse3,+ssse3,+sse4.1,+sse4.2,+avx,+avx2,+fma,+f16c,+bmi,+bmi2

processors: $(VENV)/.torch
	NUMBA_CPU_NAME=haswell NUMBA_CPU_FEATURES=$(AVX2) $(PYTEST) $(PROCESSOR_TESTS) $(ARGS)
	NUMBA_CPU_NAME=generic $(PYTEST) $(PROCESSOR_TESTS) $(ARGS)

# Installs gradten elsewhere, from a wheel and from a git URL, and uses it there.
package: $(VENV)/.dev
	$(BIN)/python -m pytest -q tests/package $(ARGS)

# The oldest and the newest mypy that pyproject.toml allows. Try others as in MYPYS="mypy==2.4.1".
MYPY_RANGE = $(shell sed -n 's/^ *"\(mypy>=.*\)",$$/\1/p' pyproject.toml)
MYPYS ?= $(shell echo '$(MYPY_RANGE)' | sed 's/>=/==/; s/,.*//') $(MYPY_RANGE)
PLUGIN_TESTS := $(foreach name,modes neighbours new_syntax strict_mypy user_rules,typing_tests/test_$(name).py)

mypy-range: $(VENV)/.dev
	@set -e; other=$(abspath $(VENV))/other-mypy; own=$$($(BIN)/mypy --version); \
	for wanted in $(foreach one,$(MYPYS),'$(one)'); do \
		rm -rf $$other; $(PIP) --no-warn-conflicts --target $$other $$wanted; \
		export PYTHONPATH=$$other; version=$$($(BIN)/python -m mypy --version); \
		if [ "$$version" = "$$own" ]; then echo "$$wanted: make test covers $$own"; continue; fi; \
		echo "$$wanted: $$version"; \
		$(PYTEST) $(PLUGIN_TESTS) $(ARGS); \
	done

# The stubs and the emulator against CuPy's wheel, which imports without a GPU. The wheel is kept
# out of the environment, where the tests must find no CuPy.
real-cupy: private export PYTHONPATH = $(abspath $(VENV))/real-cupy
real-cupy: $(VENV)/.real-cupy
	$(BIN)/python -m mypy.stubtest cupy --mypy-config-file mypy.ini \
		--ignore-missing-stub --ignore-disjoint-bases
	$(BIN)/python -m tests.emulator.against_cupy

lint: $(VENV)/.dev
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy
	$(BIN)/lint-imports

# actionlint is not a Python package. If it is not installed, micromamba takes it from conda-forge.
ACTIONLINT ?= $(or $(shell command -v actionlint),.venv-actionlint/bin/actionlint)

workflow: | $(ACTIONLINT)
	$(ACTIONLINT) .github/workflows/*.yml

.venv-actionlint/bin/actionlint:
	@command -v micromamba >/dev/null || { echo "Install actionlint or micromamba first."; exit 1; }
	micromamba create --quiet --yes --prefix $(abspath .venv-actionlint) --channel conda-forge actionlint

# Drives the language server from a headless Neovim. The recipe in the docs needs 0.11 or later.
NVIM_PROGRAM ?= .venv-neovim/bin/nvim

neovim: $(VENV)/.dev | $(NVIM_PROGRAM)
	PATH="$(abspath $(BIN)):$(abspath $(dir $(NVIM_PROGRAM))):$$PATH" \
		$(BIN)/python -m pytest -q tests/neovim $(ARGS)

.venv-neovim/bin/nvim:
	@command -v micromamba >/dev/null || { echo "Install micromamba, or set NVIM_PROGRAM."; exit 1; }
	micromamba create --quiet --yes --prefix $(abspath .venv-neovim) --channel conda-forge 'nvim>=0.11'

# The extension for VS Code, as build/gradten.vsix. It needs Node.js 20 or later, with npm.
vsix:
	rm -rf build/vscode && mkdir -p build && cp -R editors/vscode build/vscode
	cd build/vscode && npm install --ignore-scripts --no-audit --no-fund --loglevel error
	cd build/vscode && npx --no vsce package --skip-license --allow-missing-repository --out ../gradten.vsix

# Rewrites the snapshot of public signatures, which `make test` compares with the package.
signatures: $(VENV)/.dev
	$(BIN)/python -m manual.snapshot

# Every benchmark runs, even after one has missed its target.
bench: $(VENV)/.torch
	@status=0; for script in $(filter-out %/timing.py,$(sort $(wildcard benchmarks/*.py))); do \
		echo "== $$script"; $(BIN)/python $$script || status=1; \
	done; exit $$status

# For a machine with a GPU, CuPy and PyTorch. It installs nothing, and takes at most ten minutes.
gpu:
	@PYTHONPATH=src$${PYTHONPATH:+:$$PYTHONPATH} $(PYTHON) benchmarks/gpu.py --tests $(ARGS)

# Runs the tutorials too. The site is in build/site.
docs: $(VENV)/.dev
	$(BIN)/python -m mkdocs build --strict

demo: $(VENV)/.examples
	@$(BIN)/python examples/demo.py $(ARGS)

$(BIN)/python:
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11) and \
		"gradten needs Python 3.11 or later; name one as in: make PYTHON=python3.12")'
	$(PYTHON) -m venv $(VENV)

$(VENV)/.examples $(VENV)/.dev: $(VENV)/.%: pyproject.toml | $(BIN)/python
	$(PIP) --editable '.[$*]'
	@touch $@

$(VENV)/.real-cupy: $(VENV)/.dev
	rm -rf $(VENV)/real-cupy
	$(PIP) --no-warn-conflicts --target $(VENV)/real-cupy \
		'$(shell sed -n 's/^cuda12 = \["\(.*\)\[ctk\]\(.*\)"\]$$/\1\2/p' pyproject.toml)'
	@touch $@

# timm's models need no torchvision, which would bring another torch.
$(VENV)/.torch: Makefile $(VENV)/.dev
	$(PIP) torch==2.13.0
	$(PIP) --editable '.[conformance]' torch==2.13.0
	$(PIP) --no-deps 'timm>=1.0.32,<2'
	@touch $@
