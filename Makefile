# Every target sets up .venv first. PYTHON may be 3.11, 3.12 or 3.13.
PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin

.PHONY: demo docs test test-long test-docs test-cuda test-figures test-slow test-slurm lint benchmark gpu-report

demo: $(VENV)/.has-base
	$(BIN)/learnlab train

docs: $(VENV)/.has-dev
	$(BIN)/mkdocs build

test: $(VENV)/.has-dev
	$(BIN)/pytest -n 2 --dist worksteal $(ARGS)

test-long: $(VENV)/.has-dev
	$(BIN)/pytest -n 2 --dist worksteal -m 'long and not slow' $(ARGS)

test-docs: $(VENV)/.has-dev
	$(BIN)/pytest -n 2 --dist worksteal -m docs $(ARGS)

# The plugin stays off the environment's path, where every process would look for a GPU.
test-cuda: $(VENV)/.has-dev $(VENV)/cuda
	PYTHONPATH=$(abspath $(VENV)/cuda) $(BIN)/pytest -n 2 --dist worksteal -m cuda $(ARGS)

test-figures: $(VENV)/.has-dev
	XLA_FLAGS='--xla_backend_optimization_level=0 --xla_cpu_parallel_codegen_split_count=1' \
	  $(BIN)/python scripts/reproduce/all.py --quick --fresh --jobs 2

test-slow: $(VENV)/.has-dev
	$(BIN)/pytest -n 2 -m slow -rP $(ARGS)

test-slurm: $(VENV)/.has-dev
	scripts/with_slurm.sh $(BIN)/pytest tests/cluster $(ARGS)

lint: $(VENV)/.has-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

benchmark: $(VENV)/.has-benchmark
	$(BIN)/python scripts/benchmark/sweeps.py $(ARGS)

# For a GPU, first: $(BIN)/pip install '.[cuda]'. With '.[benchmark]' too, PyTorch is among the peers.
gpu-report: $(VENV)/.has-base
	$(BIN)/python scripts/gpu_report.py $(ARGS)

$(VENV)/cuda: | $(VENV)/.has-dev
	$(BIN)/python -m pip install --quiet uv
	$(BIN)/uv pip install --quiet --python $(BIN)/python --target $@.new \
	  "jax-cuda13-plugin[with-cuda]==$$($(BIN)/python -c 'import jaxlib; print(jaxlib.__version__)')"
	mv $@.new $@

$(BIN)/python:
	$(PYTHON) -m venv $(VENV)

$(VENV)/.has-base: pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install --editable .
	touch $@

$(VENV)/.has-%: pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install --editable '.[$*]'
	touch $@ $(VENV)/.has-base
