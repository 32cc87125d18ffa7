# Each target makes the virtual environment that it needs.
PYTHON ?= python3

.PHONY: demo test lint bench

demo: .venv-demo/ready
	.venv-demo/bin/python examples/search.py "parse a date"

test: .venv-test/ready
	.venv-test/bin/python -m pytest -q -n auto --maxprocesses 4

lint: .venv-lint/ready
	.venv-lint/bin/ruff check .
	.venv-lint/bin/ruff format --check .
	.venv-lint/bin/mypy
	.venv-lint/bin/lint-imports

bench: .venv-benchmark/ready
	.venv-benchmark/bin/python -m benchmarks

.venv-%/ready: pyproject.toml
	$(PYTHON) -m venv $(@D)
	$(@D)/bin/python -m pip install --quiet --editable ".$(if $(filter demo,$*),,[$*])"
	touch $@
