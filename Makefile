PYTHON ?= python3
BIN := .venv/bin

.PHONY: test demo lint
.PRECIOUS: .venv/.with-%

test: .venv/.with-test
	$(BIN)/python -m pytest

demo: .venv/.with-demo
	$(BIN)/python examples/demo.py

lint: .venv/.with-lint
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

$(BIN)/python:
	$(PYTHON) -m venv .venv

# One stamp for each extra, so that a target installs only what it needs.
.venv/.with-%: pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install --quiet --editable ".[$*]"
	touch $@
