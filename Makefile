PYTHON ?= python3
BIN := .venv/bin

.PHONY: run test test-servers soak bench dashboards lint tools

run: .venv/installed
	$(BIN)/coherence-gateway demo

test: tools
	$(BIN)/pytest -n 3

test-servers: tools
	tests/tools/install-servers
	$(BIN)/pytest -m heavy

soak: tools
	$(BIN)/python -m tests.faults.soak

bench: tools
	$(BIN)/python -m tests.bench

dashboards: .venv/installed-dev
	$(BIN)/python grafana/generate.py

lint: .venv/installed-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

tools: .venv/installed-dev
	tests/tools/install

$(BIN)/python:
	$(PYTHON) -m venv .venv

.venv/installed: pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install -q -e .
	touch $@

.venv/installed-dev: pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install -q uv
	$(BIN)/uv pip install -q --python $(BIN)/python -e '.[dev]'
	touch $@ .venv/installed
