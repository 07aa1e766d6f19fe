PYTHON ?= python3
BIN := .venv/bin
UV := .uv/bin/uv

.PHONY: setup demo test lint lock

# Every command starts slowly without bytecode, which Python does not save under PYTHONDONTWRITEBYTECODE.
setup: .venv/.installed
	@$(BIN)/python -m compileall -q common sensor_node sink_node

# Any Python installs uv, which finds or downloads the one that .python-version names.
.venv/.installed: .python-version pyproject.toml requirements.lock
	$(PYTHON) -m venv .uv
	.uv/bin/python -m pip install --quiet "$$(grep '^uv==' requirements.lock)"
	$(UV) venv --quiet --clear --seed .venv
	$(UV) pip install --quiet --compile-bytecode --python $(BIN)/python --requirements requirements.lock
	$(UV) pip install --quiet --python $(BIN)/python --no-deps --editable .
	touch $@

demo: setup
	$(BIN)/facewire demo

test: setup
	$(BIN)/pytest --numprocesses 3

lint: setup
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports
	cd deploy && PATH="$(abspath $(BIN)):$$PATH" ansible-lint --project-dir .

# The playbook installs from this file too, so it covers Raspberry Pi OS's Python.
lock:
	$(UV) pip compile --quiet --upgrade --universal --python-version 3.11 --all-extras --group dev --no-header \
		--no-annotate --output-file requirements.lock pyproject.toml
