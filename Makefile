PYTHON ?= python3
BIN := .venv/bin
# The release that the tests run on. Override it to match an accelerator.
TORCH ?= torch==2.13.0

.PHONY: demo test lint

demo: .venv/demo.installed
	$(BIN)/voicelight-agent demo

test: lint
	$(BIN)/pytest -n 2 --dist loadfile

lint: .venv/dev.installed
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/lint-imports
	$(BIN)/mypy

$(BIN)/pip:
	$(PYTHON) -m venv .venv

.venv/%.installed: pyproject.toml | $(BIN)/pip
	$(BIN)/pip install --quiet --upgrade pip uv
	$(BIN)/pip install --quiet --no-compile '$(TORCH)'
	$(BIN)/uv pip install --quiet --system-certs --python $(BIN)/python --editable '.[$*]'
	touch $@
