PYTHON ?= python3
VENV ?= .venv
BIN = $(VENV)/bin
PYTEST = $(abspath $(BIN))/pytest -q -n auto --maxprocesses 4
DATA ?= $(FASTGMC_DATA)
BUILD_INPUTS = pyproject.toml setup.py $(wildcard src_ext/*)
export FASTGMC_DATA := $(DATA)
export PATH := $(abspath $(BIN)):$(PATH)

.PHONY: demo test avx2 seeds lint docs bench peers reproduce gpu fuzz sanitize oldest compare

demo: $(VENV)/has-core
	$(BIN)/python examples/demo.py $(DATA)

test: lint
	$(PYTEST) --dist loadfile
	$(MAKE) avx2
	$(MAKE) docs
	$(ASV) run --python=same --show-stderr --quick $(SMALL)

# Other instructions round otherwise, which to a chain is another seed.
avx2: $(VENV)/has-dev
	if $(BIN)/python -c '$(HAS_WIDER)'; then \
		FASTGMC_INSTRUCTIONS=avx2 $(PYTEST) -k 'not numba' $(STATISTICAL:%=tests/test_%.py); fi

seeds: $(VENV)/has-dev
	for shift in 1 2 3 4 5; do FASTGMC_SEED_SHIFT=$$shift $(PYTEST) --dist loadfile || exit; done

lint: $(VENV)/has-dev
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy
	$(BIN)/cython-lint src_ext

docs: $(VENV)/has-dev
	$(BIN)/sphinx-build -q -W docs build/docs

fuzz: $(VENV)/has-dev
	FASTGMC_PROBLEMS=10000 $(PYTEST) tests/test_random_problems.py tests/test_random_tables.py
	FASTGMC_GAP_PROBLEMS=2000 $(PYTEST) tests/test_default.py

oldest:
	$(PYTHON) -m venv --clear build/oldest
	build/oldest/bin/pip install --quiet --constraint .ci/oldest.txt '.[test]'
	build/oldest/bin/pytest -q -n auto --maxprocesses 4 --dist loadfile -k 'not without_a_gpu' tests

# Linux and GCC only. It builds a copy, so that the usual kernels stay as they are.
sanitize: $(VENV)/has-dev
	rm -rf build/sanitize && mkdir -p build/sanitize
	cp -r fastgmc src_ext tests examples setup.py pyproject.toml README.md LICENSE build/sanitize
	cd build/sanitize && rm -f fastgmc/kernels/cpu/*.so && \
		FASTGMC_SANITIZE=1 $(abspath $(BIN))/python setup.py -q build_ext --inplace && \
		PYTHONPATH=$$PWD ASAN_OPTIONS=detect_leaks=0 \
		LD_PRELOAD="$$(gcc -print-file-name=libasan.so) $$(gcc -print-file-name=libstdc++.so)" \
		$(PYTEST) --no-padding -k 'not numba' $(SANITIZED:%=tests/test_%.py)

bench: $(VENV)/has-dev
	$(ASV) run --python=same --show-stderr

compare: $(VENV)/has-dev
	$(ASV) continuous --factor 1.5 --split --show-stderr $(SMALL) $(COMPARE) main HEAD

peers: $(VENV)/has-bench
	$(BIN)/python -m benchmarks.peers

reproduce: $(VENV)/has-reproduce
	$(BIN)/python -m benchmarks.reproduce

gpu: $(VENV)/has-gpu
	$(BIN)/pytest -q --gpu -k cuda
	$(BIN)/python -m benchmarks.peers gpu

# asv keeps its description of the machine in the home folder, so it gets one of its own.
ASV = mkdir -p .asv && export HOME=$(CURDIR)/.asv && $(BIN)/asv machine --yes >/dev/null && $(BIN)/asv
SMALL = --bench '^(?!.*[Ll]arge)'

HAS_WIDER = from fastgmc.kernels.cpu.compiled import instruction_sets as sets; exit("avx2" not in sets()[1:])
STATISTICAL = bayes complete copula default draws features folding gp inspection invariance pitfalls \
	sampler serving tables units weights
SANITIZED = copula forest gmc kernels large random_problems sampler serving spectrum

EXTRAS_dev = [dev]
EXTRAS_bench = [bench]
EXTRAS_reproduce = [data,plot]
EXTRAS_gpu = [cuda,dev]
# PyTorch pins the CUDA toolkit. Asked for with CuPy, pip goes back to a PyTorch for CUDA 12.
FIRST_gpu = $(BIN)/pip install --quiet torch

$(VENV)/has-%: $(BUILD_INPUTS)
	test -x $(BIN)/pip || $(PYTHON) -m venv $(VENV)
	$(FIRST_$*)
	$(BIN)/pip install --quiet --editable '.$(EXTRAS_$*)'
	touch $@
