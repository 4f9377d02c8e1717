PYTHON ?= python3
BIN := .venv/bin

.PHONY: install java demo test test-postgres test-cluster test-cluster-faults test-install bench-accuracy bench-train bench-plan lint docs lock

install: .venv/installed

.venv/installed: requirements.lock pyproject.toml
	@$(PYTHON) -c 'import sys; sys.exit(not (3, 11) <= sys.version_info < (3, 14))' || \
	  { echo "fadecast needs Python 3.11, 3.12 or 3.13. Name one with: make PYTHON=python3.11"; exit 1; }
	test -x $(BIN)/python || $(PYTHON) -m venv .venv
	$(BIN)/python -m pip install --quiet uv
	$(BIN)/uv pip install --quiet --compile-bytecode --python $(BIN)/python --requirement requirements.lock --editable .
	$(BIN)/python -m compileall -q fadecast infra jobs lstm schemas
	touch $@

java: install
	@$(BIN)/python -m fadecast.infra.java

demo: java
	$(BIN)/fadecast demo

# Three test processes keep two cores busy while one waits for Spark. More threads of linear algebra would only compete.
test: java
	OPENBLAS_NUM_THREADS=1 $(BIN)/pytest --numprocesses 3 --dist loadgroup --no-loadscope-reorder

test-postgres: install
	@tests/cluster/install-servers.sh
	$(BIN)/pytest -m cluster tests/cluster/test_postgres.py

test-cluster: java
	@tests/cluster/install-servers.sh
	$(BIN)/pytest -m cluster tests/cluster

test-cluster-faults: java
	@tests/cluster/install-servers.sh
	$(BIN)/pytest -m cluster_faults tests/cluster

test-install: java
	tests/install.sh

.venv/bench-installed: .venv/installed
	$(BIN)/uv pip install --quiet --python $(BIN)/python --constraint requirements.lock --group bench
	touch $@

bench-accuracy: .venv/bench-installed
	$(BIN)/python -m benchmarks.accuracy

bench-train: .venv/bench-installed
	$(BIN)/python -m benchmarks.train

bench-plan: java
	$(BIN)/python -m benchmarks.plan

lint: install
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

docs: install
	$(BIN)/python -m fadecast.schemas.dictionary > docs/tables.md
	$(BIN)/python -m fadecast.schemas.settings.template > docs/fadecast.toml
	$(BIN)/python -m fadecast.jobs.api.reference > docs/python-reference.md

lock:
	$(BIN)/uv pip compile --quiet pyproject.toml --group dev --universal --python-version 3.11 \
	  --no-annotate --no-header --output-file requirements.lock
