PYTHON ?= python3
BIN := .venv/bin
EXTRAS := apprise,huggingface,onnx,kerberos,parquet,plots,postgres,timm
INSTALL := $(BIN)/uv pip install --quiet --python $(BIN)/python --compile-bytecode -c constraints.txt

.PHONY: setup demo test test-all lint format pin pictures chaos soak blindness

setup: .venv/.dev

demo: .venv/.base
	$(BIN)/drift-monitor demo

test: .venv/.dev
	$(BIN)/pytest -n 2 --dist loadfile -m 'not slow'

test-all: .venv/.dev
	$(BIN)/pytest -n 2 --dist loadfile

lint: .venv/.dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

format: .venv/.dev
	$(BIN)/ruff format .
	$(BIN)/ruff check --fix .

chaos soak blindness: .venv/.dev
	$(BIN)/python -m benchmarks.$@

pictures: .venv/.dev
	$(BIN)/python -m tests.dashboard.pictures

pin: $(BIN)/uv
	$(BIN)/uv pip compile --quiet pyproject.toml --all-extras --group dev --universal \
		--python-version 3.11 --no-header --no-annotate -o constraints.txt

$(BIN)/uv:
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet uv

.venv/.base: pyproject.toml constraints.txt | $(BIN)/uv
	$(INSTALL) -e .
	touch $@

.venv/.dev: pyproject.toml constraints.txt | $(BIN)/uv
	$(INSTALL) -e '.[$(EXTRAS)]' --group dev
	touch $@ .venv/.base
