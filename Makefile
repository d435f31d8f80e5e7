PYTHON ?= python3
BIN := .venv/bin
INSTALLED := .venv/.installed
SNAKEFILES := Snakefile pipeline/primezeta/workflow

.PHONY: all test lint lock

all: $(INSTALLED)
	$(BIN)/snakemake all

test: $(INSTALLED)
	$(BIN)/pytest --numprocesses auto --maxprocesses 8 --dist loadfile --no-loadscope-reorder

lint: $(INSTALLED)
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy
	$(BIN)/snakefmt --check $(SNAKEFILES)

$(INSTALLED): requirements.txt pyproject.toml
	@$(PYTHON) scripts/check_python.py
	$(PYTHON) -m venv .venv
	$(BIN)/python -m pip install --requirement requirements.txt
	$(BIN)/python -m pip install --no-deps --no-build-isolation --editable .
	touch $@

# Pins what .venv holds. torch brings the GPU libraries that suit each platform, and pins them itself.
lock:
	$(BIN)/python -m pip freeze --exclude-editable \
		| sed -E '/^(nvidia-|cuda-|triton=)/d; s/\+[a-z0-9]+$$//' > requirements.txt
