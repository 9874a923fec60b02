PYTHON ?= python3
BIN := .venv/bin

.PHONY: demo test test-notebooks lint notebooks

demo: .venv/installed
	$(BIN)/fedsec demo

test: .venv/installed
	$(BIN)/pytest -q -n 2

test-notebooks: .venv/installed
	$(BIN)/pytest -q -n 2 --durations=8 tests/notebooks/execute.py

notebooks: .venv/notebooks-installed
	$(BIN)/jupyter lab --ip=127.0.0.1 notebooks

lint: .venv/installed
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

.venv/installed: pyproject.toml
	$(PYTHON) -m venv .venv
	$(BIN)/python -m pip install --quiet --disable-pip-version-check --editable ".[dev]"
	touch $@

.venv/notebooks-installed: .venv/installed
	$(BIN)/python -m pip install --quiet --disable-pip-version-check --editable ".[notebooks]"
	touch $@
