PYTHON ?= python3
BIN := .venv/bin

.PHONY: run test quick lint bench

run: .venv/requirements.txt
	$(BIN)/streamlit run app.py

test: .venv/requirements-dev.txt
	$(BIN)/python -m pytest

quick: .venv/requirements-dev.txt
	$(BIN)/python -m pytest -m "not slow"

lint: .venv/requirements-dev.txt
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

bench: .venv/requirements-dev.txt
	$(BIN)/python -m pip install -q -r benchmarks/requirements.txt
	$(BIN)/python -m benchmarks

$(BIN)/python:
	$(PYTHON) -m venv .venv

# A copy of each list marks it as installed.
.venv/requirements-dev.txt: .venv/requirements.txt
.venv/%.txt: %.txt | $(BIN)/python
	$(BIN)/python -m pip install -r $<
	cp $< $@
