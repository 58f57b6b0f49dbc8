# The CEL runtime has wheels for Python 3.11 to 3.14, on glibc and macOS, and no source package.
FITS := import platform as p, sys; \
  sys.exit(not ((3, 11) <= sys.version_info < (3, 15) and (p.libc_ver()[0] == "glibc" or p.mac_ver()[0])))
PYTHON ?= $(or $(shell for p in python3 python3.14 python3.13 python3.12 python3.11; do \
  $$p -c '$(FITS)' 2>/dev/null && echo $$p && break; done), \
  $(error this needs Python 3.11 to 3.14, on macOS or on Linux with glibc; Alpine has musl))
BIN := .venv/bin
# The tests start hundreds of Python processes, which would each compile all that they import.
unexport PYTHONDONTWRITEBYTECODE

.PHONY: run test test-servers test-hosts soak bench dashboards lint tools

run: .venv/installed
	$(BIN)/coherence-gateway demo

test: tools
	$(BIN)/pytest -n 4 --dist worksteal

test-servers: tools
	tests/tools/install-servers
	tests/tools/install-unknown-servers
	$(BIN)/pytest -m heavy

test-hosts: tools
	tests/hosts/run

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
