# Every target installs what it needs into .venv. Select the interpreter with: make demo PYTHON=python3.15
PYTHON ?= python3
BIN := .venv/bin
INSTALL := $(BIN)/python -m pip install --quiet

.PHONY: demo install test test-fast lint

demo: install
	$(BIN)/geoannot demo

install: .venv/installed

test: .venv/installed-test .venv/installed-extras
	$(BIN)/pytest -n auto --dist loadfile

test-fast: .venv/installed-test
	$(BIN)/pytest -n auto --dist loadfile -m 'not slow'

lint: .venv/installed-lint
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

$(BIN)/python:
	$(PYTHON) -m venv .venv

.venv/installed: pyproject.toml | $(BIN)/python
	$(INSTALL) --editable .
	touch $@

.venv/installed-lint .venv/installed-test: .venv/installed-%: .venv/installed
	$(INSTALL) --group $*
	touch $@

.venv/installed-extras: .venv/installed
	$(INSTALL) --editable '.[deep,photos]'
	touch $@
