PYTHON ?= python3
VENV ?= .venv
BIN = $(VENV)/bin
DATA ?= $(FASTGMC_DATA)
BUILD_INPUTS = pyproject.toml setup.py $(wildcard src_ext/*)
export FASTGMC_DATA := $(DATA)
export PATH := $(abspath $(BIN)):$(PATH)

.PHONY: demo test lint docs bench peers reproduce gpu

demo: $(VENV)/has-core
	$(BIN)/python examples/demo.py $(DATA)

test: lint
	$(BIN)/pytest -q
	$(MAKE) docs
	$(call asv,--quick --bench '^(?!.*[Ll]arge)')

lint: $(VENV)/has-dev
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy
	$(BIN)/cython-lint src_ext

docs: $(VENV)/has-dev
	$(BIN)/sphinx-build -q -W docs build/docs

bench: $(VENV)/has-dev
	$(call asv)

peers: $(VENV)/has-bench
	$(BIN)/python -m benchmarks.peers

reproduce: $(VENV)/has-reproduce
	$(BIN)/python -m benchmarks.reproduce

gpu: $(VENV)/has-gpu
	$(BIN)/pytest -q --gpu -k cuda
	$(BIN)/python -m benchmarks.peers gpu

# asv keeps its description of the machine in the home folder, so it gets one of its own.
asv = mkdir -p .asv && export HOME=$(CURDIR)/.asv && $(BIN)/asv machine --yes >/dev/null && \
	$(BIN)/asv run --python=same --show-stderr $(1)

EXTRAS_dev = [dev]
EXTRAS_bench = [bench]
EXTRAS_reproduce = [data,plot]
EXTRAS_gpu = [cuda,dev]
ALSO_gpu = torch

$(VENV)/has-%: $(BUILD_INPUTS)
	test -x $(BIN)/pip || $(PYTHON) -m venv $(VENV)
	$(BIN)/pip install --quiet --editable '.$(EXTRAS_$*)' $(ALSO_$*)
	touch $@
