PYTHON ?= python3
BIN := .venv/bin

.PHONY: test test-peers test-targets test-install demo bench pictures lint
.PRECIOUS: .venv/.with-%

test: .venv/.with-test
	$(BIN)/python -m pytest --numprocesses=auto --maxprocesses=8

test-peers: .venv/.with-peers
	$(BIN)/python -m pytest tests/peers

test-targets: .venv/.with-test
	[ "$$(uname -m)" != x86_64 ] || PATH="$(CURDIR)/$(BIN):$$PATH" .ci/install-arm .venv/arm
	ARM_PYTHON="$(CURDIR)/.venv/arm/python" $(BIN)/python -m pytest --numprocesses=auto tests/targets

test-install:
	tests/install.sh

bench: .venv/.with-bench
	$(BIN)/python benchmarks/run.py

pictures: .venv/.with-bench demo
	cp build/demo.png docs/demo.png
	$(BIN)/python docs/draw_coordinates.py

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
