PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin
# Two processes, in which torch's idle threads must sleep and not spin.
PYTEST := OMP_WAIT_POLICY=passive $(BIN)/pytest -n 2 --dist loadfile
# Ray is run with no network but loopback, so whatever it needs is downloaded first.
ALONE := unshare --map-root-user --net sh -c 'ip link set lo up && exec "$$@"' sh env HF_HUB_OFFLINE=1
BIOME := npx --yes @biomejs/biome@2.6.11

.PHONY: run test test-standin test-full test-newest test-installs test-kernels test-vllm test-ray soak goldens counts bench-counts bench-language bench-pocket bench-qwen bench-replicas lint lint-web

run: $(VENV)/.app
	$(BIN)/workbench $(ARGS)

test: $(VENV)/.dev
	$(PYTEST) $(ARGS)

# The `gpu` tests, and those that count launches and copies, on a stand-in for CUDA.
test-standin: $(VENV)/.dev
	$(PYTEST) --standin tests/models tests/standin tests/engine $(ARGS)

test-full: $(VENV)/.full .venv-clients/.ready test-vllm test-ray
	$(PYTEST) -m 'not real_weights' $(ARGS)
	$(PYTEST) -m 'not real_weights' --standin $(ARGS)

# Whether today's releases of the dependencies work. It uses the torch that is installed.
test-newest: $(VENV)/.dev
	$(BIN)/pytest -m slow tests/installs tests/ui/test_installs.py -k 'resolve or all_but_torch' $(ARGS)

# Each way to install it, in clean venvs made with $(PYTHON). They take several builds of torch.
test-installs: $(VENV)/.dev
	INSTALL_PYTHON=$(PYTHON) $(BIN)/pytest -m '' tests/installs tests/ui/test_installs.py tests/ui/test_space.py $(ARGS)

# Each platform's wheel: ARM Linux's under qemu, and Windows' under Wine. See docs/kernels.md.
test-kernels: $(VENV)/.dev
	OMP_WAIT_POLICY=passive $(BIN)/pytest -n 2 --dist loadgroup -m slow tests/kernels $(ARGS)

test-vllm: .venv-vllm/.ready
	.venv-vllm/bin/pytest --confcutdir tests/vllm tests/vllm/test_*.py $(ARGS)

test-ray: $(VENV)/.full
	$(BIN)/python -m tests.replicas.download
	$(ALONE) OMP_WAIT_POLICY=passive $(BIN)/pytest tests/replicas/test_*.py $(ARGS)

soak: $(VENV)/.dev
	$(BIN)/python -m tests.soak $(ARGS)

goldens: $(patsubst tests/models/%/make_goldens.py,goldens-%,$(wildcard tests/models/*/make_goldens.py))

goldens-%: .venv-makers-%/.ready
	$(<D)/bin/python -m tests.models.$*.make_goldens

counts: $(VENV)/.dev
	$(BIN)/python -m tests.standin.make_counts $(ARGS)

bench-counts: $(VENV)/.dev
	$(BIN)/python -m tests.standin.counts $(ARGS)

bench-language: .venv-vllm/.ready
	.venv-vllm/bin/python -m benchmarks.language $(ARGS)

bench-pocket: $(VENV)/.dev .venv-makers-pocket/.ready
	$(BIN)/python -m benchmarks.pocket $(ARGS)

bench-qwen: $(VENV)/.dev .venv-makers-qwen3_tts/.ready
	$(BIN)/python -m benchmarks.qwen $(ARGS)

bench-replicas: $(VENV)/.full
	$(BIN)/workbench say Ready -o $(VENV)/ready.wav
	$(ALONE) $(BIN)/python -m benchmarks.replicas $(ARGS)
	$(ALONE) $(BIN)/python -m benchmarks.stopping --replicas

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

.venv-vllm/.ready: tests/vllm/install.py pyproject.toml requirements.txt
	$(PYTHON) -m venv .venv-vllm
	.venv-vllm/bin/python tests/vllm/install.py
	touch $@

# The makers' code of one family, with its own pins. torchaudio's library wants CUDA's torch.
.PRECIOUS: .venv-makers-%/.ready
.venv-makers-%/.ready: tests/models/%/reference.txt tests/models/%/reference-bare.txt
	$(PYTHON) -m venv $(@D)
	$(@D)/bin/pip install --quiet --no-compile -r $<
	$(@D)/bin/pip install --quiet --no-compile --no-deps -r $(lastword $^)
	rm -f $(@D)/lib/*/site-packages/torchaudio/lib/*.so
	touch $@
