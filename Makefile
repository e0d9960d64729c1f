PYTHON ?= python$(shell cat .python-version)
BIN := .venv/bin
READY := .venv/.ready
JUDGE := .venv/.judge
PACKAGES := --quiet --constraint constraints.txt --editable '.[dev]'

.PHONY: install judge demo test lint docs

install: $(READY)

# uv downloads the interpreter if it is missing. Without uv, venv and pip do the same work.
$(READY): pyproject.toml constraints.txt .python-version
	@if command -v uv >/dev/null; then \
	  uv venv --quiet --clear --python $(PYTHON) .venv && uv pip install --compile-bytecode --python .venv $(PACKAGES); \
	elif $(PYTHON) -c '' 2>/dev/null; then \
	  $(PYTHON) -m venv --clear .venv && $(BIN)/pip install $(PACKAGES); \
	else \
	  echo "$(PYTHON) was not found, and Ray has no build for 3.15: install uv (https://docs.astral.sh/uv), which downloads it, and run make again." >&2; \
	  exit 1; \
	fi
	@touch $@

# Some tests run the default judge and encoder. The tests themselves use no network.
judge: $(JUDGE)

$(JUDGE): $(READY)
	$(BIN)/python -c "from prrl.utils.pretrained import *; load_pretrained(DEFAULT_JUDGE, 'AutoModelForSequenceClassification'); load_pretrained(DEFAULT_WORD_VECTORS, 'AutoModel')"
	@touch $@

demo: $(READY)
	$(BIN)/prrl demo --output prrl-demo --overwrite

test: $(READY) $(JUDGE)
	OMP_NUM_THREADS=1 $(BIN)/pytest --numprocesses 2 --dist loadfile

lint: $(READY)
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports --no-cache

docs: $(READY)
	$(BIN)/mkdocs build
