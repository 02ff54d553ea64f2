# Each target does its own set-up, in .venv. All that it needs is Python 3.11 or later.

PYTHON ?= $(shell python3.11 --version > /dev/null 2>&1 && echo python3.11 || echo python3)
BIN := .venv/bin
INSTALL := $(BIN)/uv pip install --quiet --python $(BIN)/python --compile-bytecode
PYTEST := $(BIN)/pytest -n 3 --dist worksteal
# Tests start many processes. Under PYTHONDONTWRITEBYTECODE, each would compile the source anew.
COMPILE := $(BIN)/python -m compileall -q src

.PHONY: help demo test test-slow test-versions faults nights lint format docs lock bench

help: ## List these targets
	@sed -n 's/^\([a-z-]*\):.*## /make \1@/p' Makefile | awk -F@ '{ printf "%-20s%s\n", $$1, $$2 }'

demo: .venv/.runtime ## Load two days of feeds into a small shop in SQLite
	@$(BIN)/inlade demo

test: .venv/.dev ## Run the quick tests, on SQLite and PostgreSQL; ARGS go to pytest
	@scripts/install_servers.sh
	@$(COMPILE)
	$(PYTEST) -m 'not slow and not newest' $(ARGS)

test-slow: .venv/.dev ## Run the other tests: MariaDB, PgBouncer, packaging, the browser, faults and the docs
	@scripts/install_servers.sh chromium mariadbd=mariadb-server pgbouncer soffice=libreoffice-calc
	@$(COMPILE)
	$(PYTEST) -m 'slow and not newest' $(ARGS)

test-versions: $(BIN)/uv ## Test with the lowest allowed dependencies, and the newest Python, PostgreSQL and MySQL
	@scripts/install_servers.sh
	@scripts/test_versions.sh $(ARGS)

faults: .venv/.dev ## Strike a plan on two workers with 180 seeded faults; ARGS=--help shows how to run a part
	@scripts/install_servers.sh
	@PYTHONPATH=tests $(BIN)/python -m faults $(ARGS)

nights: .venv/.dev ## Simulate a year of nightly loads, and mishaps among them; ARGS=--help shows the options
	@PYTHONPATH=tests $(BIN)/python -m nights $(ARGS)

lint: .venv/.dev ## Check style, types and the direction of imports
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy
	$(BIN)/lint-imports

format: .venv/.dev ## Format the code
	$(BIN)/ruff check --fix-only
	$(BIN)/ruff format

docs: .venv/.runtime ## Write the command reference, the project file's JSON Schema, and a new history's SQL
	$(BIN)/python scripts/command_reference.py > .venv/commands.md
	$(BIN)/python scripts/project_schema.py > .venv/inlade.schema.json
	$(BIN)/python scripts/fresh_history.py > .venv/fresh.sql
	mv .venv/commands.md docs/reference/
	mv .venv/inlade.schema.json docs/
	mv .venv/fresh.sql src/inlade/state/

lock: $(BIN)/uv ## Bring requirements.lock into line with pyproject.toml; ARGS=--upgrade renews every pin
	$(BIN)/uv pip compile --quiet --universal --python-version 3.11 --all-extras --group dev \
		--custom-compile-command "make lock" --output-file requirements.lock pyproject.toml $(ARGS)

bench: .venv/.dev ## Time Inlade beside its peers; ARGS=--help shows how to run a part
	@scripts/install_servers.sh sqlite3 mariadbd=mariadb-server
	@$(BIN)/python -m bench $(ARGS)

$(BIN)/uv:
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11) and "Inlade needs Python 3.11: set PYTHON.")'
	$(PYTHON) -m venv .venv
	$(BIN)/python -m pip install --quiet --disable-pip-version-check --constraint requirements.lock uv

.venv/.runtime: pyproject.toml requirements.lock | $(BIN)/uv
	$(INSTALL) --constraint requirements.lock --editable .
	@touch $@

.venv/.dev: pyproject.toml requirements.lock | $(BIN)/uv
	$(INSTALL) --constraint requirements.lock --editable '.[all]' --group dev
	@touch $@ .venv/.runtime
