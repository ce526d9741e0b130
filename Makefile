PYTHON ?= python3
BIN := .venv/bin
INSTALL := $(BIN)/python -m pip install --quiet --disable-pip-version-check
WORKERS ?= auto
PYTEST := $(BIN)/python -m pytest --numprocesses=$(WORKERS)

.PHONY: run test test-quick lint bench image requirements schema

run: .venv/.installed
	@exec $(BIN)/kubevitals run $(ARGS)

test: .venv/.installed-dev
	$(PYTEST)
	$(PYTEST) --postgres

test-quick: .venv/.installed-dev
	$(PYTEST) --quick

lint: .venv/.installed-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports
	$(BIN)/python manage.py makemigrations --check --dry-run

bench: .venv/.installed-dev
	$(BIN)/python -m benchmarks $(ARGS)

# After a change to the settings, or to a rule's name, causes or thresholds.
schema: .venv/.installed
	$(BIN)/python -m store.config.json_schema kubevitals.schema.json deploy/helm/kubevitals/values.schema.json

# Not part of CI. Needs root, buildah and mmdebstrap.
image:
	deploy/try-image.sh

# Pins the dependencies anew. Needs uv.
requirements:
	uv pip compile --quiet --universal --python-version 3.11 --no-header --no-annotate pyproject.toml -o requirements.txt
	uv pip compile --quiet --universal --python-version 3.11 --no-header --no-annotate pyproject.toml --extra dev \
		-c requirements.txt -o requirements-dev.txt

$(BIN)/python:
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11) and "kubevitals needs Python 3.11 or newer")'
	$(PYTHON) -m venv .venv

.venv/.installed: pyproject.toml requirements.txt | $(BIN)/python
	$(INSTALL) -r requirements.txt
	$(INSTALL) --no-deps -e .
	@touch $@

.venv/.installed-dev: .venv/.installed requirements-dev.txt
	$(INSTALL) -r requirements-dev.txt
	@touch $@
