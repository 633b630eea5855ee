PYTHON ?= python3
export ORT_DISABLE_TELEMETRY := 1
BIN := .venv/bin
PIP := $(BIN)/python -m pip install --quiet --disable-pip-version-check --constraint constraints.txt

.PHONY: demo install test lint test-integration benchmark

demo: .venv/train
	$(BIN)/foretrace demo

install: .venv/train

test: .venv/dev
	$(BIN)/foretrace compile
	$(BIN)/pytest --numprocesses 2 --dist loadfile --no-loadscope-reorder -m "not slow"

lint: .venv/dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

# Needs PostgreSQL, PgBouncer, nginx, debootstrap, SeaweedFS and Docker Compose's client. .ci/run installs them.
test-integration: .venv/integration
	$(BIN)/pytest --numprocesses 2 --dist loadfile --no-loadscope-reorder -m slow
	PATH="$(CURDIR)/.tools/bin:$$PATH:/usr/sbin" $(BIN)/pytest --numprocesses 2 --dist loadfile tests/integration

# Needs wrk and two cores. ARGS="speed --log FILE" runs one part, on a log of your own.
benchmark: .venv/benchmark
	$(BIN)/python -m benchmarks $(ARGS)

$(BIN)/python:
	$(PYTHON) -m venv .venv

# Each of these files records that the extra of its name is installed.
.venv/train .venv/dev .venv/integration .venv/benchmark: .venv/%: pyproject.toml constraints.txt | $(BIN)/python
	$(PIP) --editable '.[$*]'
	touch $@
