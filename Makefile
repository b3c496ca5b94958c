PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin
BIOME := npx --yes @biomejs/biome@2.6.11

.PHONY: run test test-full test-vllm goldens bench-language bench-qwen lint lint-web

run: $(VENV)/.app
	$(BIN)/workbench $(ARGS)

test: $(VENV)/.dev
	$(BIN)/pytest $(ARGS)

test-full: $(VENV)/.full .venv-clients/.ready test-vllm
	$(BIN)/pytest -m 'not real_weights' $(ARGS)

test-vllm: .venv-vllm/.ready
	.venv-vllm/bin/pytest --confcutdir tests/vllm tests/vllm/test_*.py $(ARGS)

goldens: .venv-qwen/.ready
	.venv-qwen/bin/python -m tests.models.qwen3_tts.make_goldens

bench-language: .venv-vllm/.ready
	.venv-vllm/bin/python -m benchmarks.language $(ARGS)

bench-qwen: $(VENV)/.dev .venv-qwen/.ready
	$(BIN)/python -m benchmarks.qwen $(ARGS)

lint: $(VENV)/.dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

lint-web:
	$(BIOME) ci --error-on-warnings

$(BIN)/pip:
	@$(PYTHON) -c 'import sys; sys.version_info >= (3, 11) or sys.exit("Python 3.11 or newer is needed. Name one: make PYTHON=python3.12")'
	$(PYTHON) -m venv $(VENV)

$(VENV)/.app: requirements.txt pyproject.toml | $(BIN)/pip
	$(BIN)/pip install -r requirements.txt -e .
	touch $@

$(VENV)/.dev: requirements-dev.txt $(VENV)/.app
	$(BIN)/pip install -r requirements-dev.txt
	touch $@

$(VENV)/.full: requirements-full.txt $(VENV)/.dev
	$(BIN)/pip install -r requirements-full.txt
	touch $@

.venv-clients/.ready: tests/clients/requirements.txt
	$(PYTHON) -m venv .venv-clients
	.venv-clients/bin/pip install --quiet -r $<
	touch $@

.venv-vllm/.ready: tests/vllm/install.py pyproject.toml
	$(PYTHON) -m venv .venv-vllm
	.venv-vllm/bin/python tests/vllm/install.py
	touch $@

# torchaudio's own library wants CUDA's torch, and the makers' code imports it but does not use it.
.venv-qwen/.ready: tests/models/qwen3_tts/reference.txt
	$(PYTHON) -m venv .venv-qwen
	.venv-qwen/bin/pip install --quiet -r $<
	.venv-qwen/bin/pip install --quiet --no-deps qwen-tts==0.1.1 torchaudio==2.11.0
	rm -f .venv-qwen/lib/*/site-packages/torchaudio/lib/*.so
	touch $@
