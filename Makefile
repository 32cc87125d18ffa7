# Each target makes the virtual environment that it needs.
PYTHON ?= python3
PYTEST = .venv-test/bin/python -m pytest -q -n auto --maxprocesses 4

.PHONY: demo test test-slow test-huge test-install test-cuda test-gpu lint docs pages bench bench-gpu

demo: .venv-demo/ready
	.venv-demo/bin/python examples/search.py "parse a date"

test: .venv-test/ready
	$(PYTEST) -m "not slow"

test-slow: .venv-test/ready
	$(PYTEST) -m slow

test-huge: .venv-test/ready
	GRAPHRT_TEST_HUGE=1 $(PYTEST) -n 0 tests/test_huge.py

test-install:
	PYTHON=$(PYTHON) .ci/install

# The CUDA back end without a GPU: in the simulator, with tiny tiles too; then compiled to PTX.
SIMULATE = NUMBA_ENABLE_CUDASIM=1 .venv-cuda/bin/python -m pytest -q -n auto --maxprocesses 4 \
	--device gpu --record-kernels=.venv-cuda/kernels
test-cuda: .venv-cuda/ready
	rm -rf .venv-cuda/kernels
	$(SIMULATE) tests/test_cases.py tests/cuda tests/ops/test_random.py tests/gradients \
		tests/test_custom.py docs/gpu.md
	GRAPHRT_CUDA_TILES=BLOCK=8,WARP=4,ITEMS=2,UNROLL=4,PIECE=2,FULL=64,BATCH=16,DIGIT_BITS=5 \
		$(SIMULATE) tests/cuda/test_kernels.py
	.venv-cuda/bin/python -m tests.cuda.kernels .venv-cuda/kernels

# These two need a GPU, and install nothing: they use what $(PYTHON) has.
test-gpu:
	$(PYTHON) -m pytest -q -n auto --maxprocesses 16 --device gpu tests

bench-gpu:
	$(PYTHON) -m benchmarks --gpu

lint: .venv-lint/ready
	.venv-lint/bin/ruff check .
	.venv-lint/bin/ruff format --check .
	.venv-lint/bin/mypy
	.venv-lint/bin/lint-imports

docs: .venv-docs/ready
	.venv-docs/bin/pdoc --docformat google --no-show-source --output-directory build/api \
		graphrt graphrt.distributed.mapping graphrt.distributed.shards
	.venv-docs/bin/jupyter-execute notebooks/*.ipynb

pages: .venv-test/ready .venv-docs/ready
	.venv-test/bin/python -m tests.op_table
	.venv-docs/bin/python -m benchmarks.chart
	.venv-docs/bin/jupyter-execute --inplace notebooks/*.ipynb

bench: .venv-benchmark/ready
	.venv-benchmark/bin/python -m benchmarks

.venv-%/ready: EXTRAS = [$*]
.venv-demo/ready: EXTRAS =
.venv-cuda/ready: EXTRAS = [cuda,test]
.venv-%/ready: pyproject.toml
	$(PYTHON) -m venv $(@D)
	$(@D)/bin/python -m pip install --quiet --editable ".$(EXTRAS)"
	touch $@
