# Each target sets up what it needs, in .venv.
PYTHON ?= python3
BIN := .venv/$(if $(filter Windows_NT,$(OS)),Scripts,bin)

.PHONY: demo test lint bench

demo: .venv/.base
	$(BIN)/python -m schuss demo -o report.html

test: .venv/.dev
	$(BIN)/python -m pytest -q

lint: .venv/.dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy

# ONLY=race runs one benchmark. DATA=folder adds the public data sets in that folder.
bench: .venv/.bench
	$(BIN)/python -m benchmarks $(ONLY) $(if $(DATA),--data "$(DATA)")

.venv/pyvenv.cfg:
	$(PYTHON) -m venv .venv

.venv/.base: pyproject.toml | .venv/pyvenv.cfg
	$(BIN)/python -m pip install -q -e .
	touch $@

.venv/.dev .venv/.bench: .venv/.%: pyproject.toml | .venv/pyvenv.cfg
	$(BIN)/python -m pip install -q -e ".[$*]"
	touch $@ .venv/.base
