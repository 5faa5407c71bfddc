# `make train` and `make test` do all their own set-up. More keys: make train ARGS="--resume true"
PYTHON ?= python3
BIN := .venv/bin
WALK := args/train_humanoid3d_walk_args.txt

.PHONY: install train test clean

install: .venv/.installed

.venv/.installed: pyproject.toml constraints.txt
	test -x $(BIN)/python || $(PYTHON) -m venv .venv
	$(BIN)/python -m pip install -c constraints.txt torch==2.13.0 -e ".[mujoco]"
	$(BIN)/python run.py --arg_file $(WALK) --dry_run true  # compiles the kernels
	touch $@

.venv/.installed-dev: .venv/.installed
	$(BIN)/python -m pip install -c constraints.txt -e ".[mujoco,video,tensorboard,dev]"
	touch $@

train: .venv/.installed
	$(BIN)/python run.py --arg_file $(WALK) --num_workers auto $(ARGS)

test: .venv/.installed-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports
	OMP_NUM_THREADS=1 OPENBLAS_NUM_THREADS=1 $(BIN)/pytest -n 2 --dist worksteal

# Also drops the compiled kernels, which Numba keeps in __pycache__.
clean:
	rm -rf build dist *.egg-info
	find env learning kinemimic tests -name __pycache__ -prune -exec rm -rf {} +
