PYTHON ?= python3
BIN := .venv/bin
# PyBullet has wheels for Python 3.11 only; `make test EXTRAS=dev,panda,pusht,robotics` adds
# all tasks.
EXTRAS ?= dev
# The pins are those that CI tests, on Python 3.11. Newer Pythons take the newest releases.
PINS = $(shell $(PYTHON) -c 'import sys; print("-c constraints.txt" * (sys.version_info < (3, 12)))')

.PHONY: demo test lint

demo: .venv/installed
	$(BIN)/dualiq demo

test: .venv/installed-$(EXTRAS)
	$(BIN)/pytest -q -n 2 --dist loadfile

lint: .venv/installed-$(EXTRAS)
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

$(BIN)/pip:
	$(PYTHON) -m venv .venv

.venv/installed: pyproject.toml constraints.txt | $(BIN)/pip
	$(BIN)/pip install -q $(PINS) -e .
	touch $@

.venv/installed-%: pyproject.toml constraints.txt | $(BIN)/pip
	$(BIN)/pip install -q $(PINS) -e '.[$*]'
	touch $@
