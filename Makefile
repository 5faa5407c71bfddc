# `make train` and `make test` do all their own set-up. More keys: make train ARGS="--resume true"
PYTHON ?= python3
BIN := .venv/bin
CHECK_VERSION := import sys; sys.version_info >= (3, 11) or \
	sys.exit('Kinemimic needs Python 3.11 or later: make PYTHON=python3.11')
WALK := args/train_humanoid3d_walk_args.txt
# Tests start Python dozens of times, so it may keep its bytecode.
TEST_ENV := OMP_NUM_THREADS=1 OPENBLAS_NUM_THREADS=1 PYTHONDONTWRITEBYTECODE=

.PHONY: install train test lint pytest quick clean

install: .venv/.installed

# An environment of too old a Python, or one that was left half made, is made again.
.venv/.python:
	@$(BIN)/python -c "$(CHECK_VERSION); import pip" 2>/dev/null || { \
		$(PYTHON) -c "$(CHECK_VERSION)" && $(PYTHON) -m venv --clear .venv; }
	touch $@

.venv/.installed: .venv/.python pyproject.toml constraints.txt
	$(BIN)/python -m pip install -c constraints.txt torch==2.13.0 -e .
	$(BIN)/python run.py --arg_file $(WALK) --dry_run true  # compiles the kernels
	touch $@

.venv/.installed-dev: .venv/.installed
	$(BIN)/python -m pip install -c constraints.txt -e ".[video,tensorboard,dev]"
	touch $@

train: .venv/.installed
	$(BIN)/python run.py --arg_file $(WALK) --num_workers auto $(ARGS)

# The two run side by side, since mypy alone would leave a core idle.
test: .venv/.installed-dev
	@$(MAKE) --no-print-directory -j 2 lint pytest

lint: .venv/.installed-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

pytest: .venv/.installed-dev
	$(TEST_ENV) $(BIN)/pytest -n 2 --dist loadfile --no-loadscope-reorder

quick: .venv/.installed-dev
	$(TEST_ENV) $(BIN)/pytest -n 2 -m quick

# Also drops the compiled kernels, which Numba keeps in __pycache__.
clean:
	rm -rf build dist *.egg-info
	find env learning kinemimic tests -name __pycache__ -prune -exec rm -rf {} +
