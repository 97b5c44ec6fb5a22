PYTHON ?= python3
BIN := .venv/bin
INSTALLED := .venv/installed

.PHONY: install demo check test test-nodes lint

install: $(INSTALLED)

$(INSTALLED): pyproject.toml requirements.txt requirements-dev.txt
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet -r requirements.txt -r requirements-dev.txt -e .
	touch $@

demo: $(INSTALLED)
	$(BIN)/python -m simulations.demo

lint: $(INSTALLED)
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

check: lint
	$(BIN)/pytest --numprocesses=2 -m "not control_plane"

# Hundreds of processes import this code, and an environment may forbid them to keep its bytecode.
# Three workers keep two cores busy, since a test on a control plane waits for a third of its time.
test: lint
	$(BIN)/python -m compileall -q rescheduler simulations
	$(BIN)/pytest --numprocesses=3 --dist=loadfile

test-nodes: $(INSTALLED)
	$(BIN)/python -m simulations.real_nodes $(BIN)/pytest -p no:cacheprovider tests/real_nodes $(ARGS)
