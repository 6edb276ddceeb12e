PYTHON ?= python3
BIN := .venv/bin

# Debian's packages for the programs that the tests need and cannot find. Debian keeps initdb off the PATH.
on_path = $(shell command -v $(1))
MISSING = $(strip \
	$(if $(call on_path,redis-server),,redis-server) \
	$(if $(call on_path,initdb)$(wildcard /usr/lib/postgresql/*/bin/initdb),,postgresql) \
	$(if $(call on_path,chromium),,chromium))

.PHONY: demo test bench soak programs

demo: .venv/.installed
	$(BIN)/fanin run examples/report.py --no-store

test: .venv/.installed-dev programs
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy
	$(BIN)/lint-imports
	$(BIN)/pytest

bench: .venv/.installed-dev programs
	$(BIN)/python -m benchmarks

soak: .venv/.installed-dev programs
	$(BIN)/python -m soak

programs:
	@if [ -z "$(MISSING)" ]; then :; \
	elif [ "$$(id -u)" = 0 ] && command -v apt-get >/dev/null; then \
		apt-get update && DEBIAN_FRONTEND=noninteractive apt-get install -y --no-install-recommends $(MISSING); \
	else \
		echo "Not installed, so what needs them is skipped: $(MISSING)"; \
		echo "On Debian, run: sudo apt-get install $(MISSING)"; \
	fi

$(BIN)/pip:
	@$(PYTHON) -c 'import sys; sys.version_info >= (3, 14) or sys.exit("fanin needs Python 3.14 or later. Name one: make PYTHON=python3.14")'
	$(PYTHON) -m venv .venv

.venv/.installed: pyproject.toml | $(BIN)/pip
	$(BIN)/pip install --quiet --disable-pip-version-check --editable .
	@touch $@

.venv/.installed-dev: pyproject.toml | $(BIN)/pip
	$(BIN)/pip install --quiet --disable-pip-version-check --editable . --group dev
	@touch $@ .venv/.installed
