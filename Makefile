PYTHON ?= python3
BIN := .venv/bin

.PHONY: demo test lint install

demo: .venv/.core
	$(BIN)/groundlab demo --workdir=runs/demo

test: .venv/.test
	$(BIN)/pytest

lint: .venv/.lint
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy

install: .venv/.test .venv/.lint

$(BIN)/python:
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11) and \
		"groundlab needs Python 3.11 or newer. Name one, as in: make demo PYTHON=python3.12")'
	$(PYTHON) -m venv .venv

# Each stamp file records that the package, or one of its extras, is installed.
.venv/.core: pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install --quiet --editable .
	@touch $@

.venv/.test .venv/.lint: .venv/.%: .venv/.core
	$(BIN)/python -m pip install --quiet --editable '.[$*]'
	@touch $@
