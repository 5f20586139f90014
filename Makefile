PYTHON ?= python3
export PATH := $(CURDIR)/.venv/bin:$(PATH)
export DVC_NO_ANALYTICS := 1
export DVC_STUDIO_OFFLINE := 1
DATA ?= $(or $(WASP_POSE_TEST_DATA),data)
READY := .venv/.ready
# Two test files at a time, each on one core, in the order that tests/conftest.py gives them.
PYTEST := .venv/bin/pytest --numprocesses=2 --dist=loadfile --no-loadscope-reorder

.PHONY: setup repro test test-full lint format bench

setup: $(READY)

$(READY): pyproject.toml uv.lock
	test -x .venv/bin/uv || { $(PYTHON) -m venv .venv && .venv/bin/python -m pip install --quiet uv; }
	.venv/bin/uv sync --frozen --all-extras --inexact --compile-bytecode --python .venv/bin/python
	touch $@

repro: $(READY)
	.venv/bin/dvc repro

test: $(READY)
	$(PYTEST) -m "not slow"

test-full: $(READY)
	$(PYTEST) $(PYTEST_ARGS)

lint: $(READY)
	.venv/bin/ruff check .
	.venv/bin/ruff format --check .
	.venv/bin/mypy
	.venv/bin/lint-imports

format: $(READY)
	.venv/bin/ruff format .
	.venv/bin/ruff check --fix .
	.venv/bin/python docs/write_settings.py

# Each peer has packages of its own, which go ahead of ours on its path and share our PyTorch.
build/%/.ready: benchmarks/%.txt | $(READY)
	.venv/bin/uv pip install --python .venv/bin/python --target $(@D) --no-deps --compile-bytecode -r $<
	touch $@

bench: $(READY) $(patsubst %,build/%/.ready,mmpose ultralytics sleap deeplabcut)
	.venv/bin/python -m benchmarks.compare "$(DATA)" $(ONLY)
