PYTHON ?= python3
VENV ?= .venv
BIN = $(VENV)/bin
PYTEST = $(abspath $(BIN))/pytest -q -n auto --maxprocesses 4
DATA ?= $(FASTGMC_DATA)
BUILD_INPUTS = pyproject.toml setup.py $(wildcard src_ext/*)
export FASTGMC_DATA := $(DATA)
export PATH := $(abspath $(BIN)):$(PATH)

.PHONY: demo test lint docs bench peers reproduce gpu fuzz sanitize

demo: $(VENV)/has-core
	$(BIN)/python examples/demo.py $(DATA)

test: lint
	$(PYTEST) --dist loadfile
	$(MAKE) docs
	$(call asv,--quick --bench '^(?!.*[Ll]arge)')

lint: $(VENV)/has-dev
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy
	$(BIN)/cython-lint src_ext

docs: $(VENV)/has-dev
	$(BIN)/sphinx-build -q -W docs build/docs

fuzz: $(VENV)/has-dev
	FASTGMC_PROBLEMS=10000 $(PYTEST) tests/test_random_problems.py

# Linux and GCC only. It builds a copy, so that the usual kernels stay as they are.
sanitize: $(VENV)/has-dev
	rm -rf build/sanitize && mkdir -p build/sanitize
	cp -r fastgmc src_ext tests examples setup.py pyproject.toml README.md LICENSE build/sanitize
	cd build/sanitize && rm -f fastgmc/kernels/*.so && \
		FASTGMC_SANITIZE=1 $(abspath $(BIN))/python setup.py -q build_ext --inplace && \
		PYTHONPATH=$$PWD ASAN_OPTIONS=detect_leaks=0 \
		LD_PRELOAD="$$(gcc -print-file-name=libasan.so) $$(gcc -print-file-name=libstdc++.so)" \
		$(PYTEST) --no-padding -k 'not numba' $(SANITIZED:%=tests/test_%.py)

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

SANITIZED = gmc kernels large random_problems sampler serving spectrum

EXTRAS_dev = [dev]
EXTRAS_bench = [bench]
EXTRAS_reproduce = [data,plot]
EXTRAS_gpu = [cuda,dev]
ALSO_gpu = torch

$(VENV)/has-%: $(BUILD_INPUTS)
	test -x $(BIN)/pip || $(PYTHON) -m venv $(VENV)
	$(BIN)/pip install --quiet --editable '.$(EXTRAS_$*)' $(ALSO_$*)
	touch $@
