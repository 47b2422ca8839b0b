BIN := $(CURDIR)/.venv/bin
CONDA ?= $(firstword $(foreach tool,micromamba mamba conda,$(shell command -v $(tool))))
PYTHON ?= $(firstword $(foreach tool,python3.12 python3.11 python3,$(shell command -v $(tool))))
ifneq ($(CONDA),)
CREATE := "$(CONDA)" env create --quiet --yes --prefix "$(CURDIR)/.venv" --file environment.yml
else
CREATE := "$(PYTHON)" -m venv .venv
endif
IS_SUPPORTED := import sys; sys.exit(not (3, 11) <= sys.version_info[:2] <= (3, 12))

.PHONY: env interpreter cuda demo test pytest lint bench

env: .venv/.installed

# A .venv is made again if its making was cut short, if it lacks pip, or if its Python is not supported.
interpreter:
	@if test -e .venv.unfinished || ! "$(BIN)/python" -c "import pip; $(IS_SUPPORTED)" 2> /dev/null; then \
	  test -n "$(CONDA)" || "$(PYTHON)" -c "$(IS_SUPPORTED)" || \
	    { echo "ERROR: Install Python 3.11 or 3.12, or micromamba. Then run this again." >&2; exit 1; }; \
	  echo "Making .venv"; \
	  touch .venv.unfinished && rm -rf .venv && $(CREATE) && rm .venv.unfinished; \
	fi

.venv/.installed: environment.yml pyproject.toml
	@$(MAKE) --no-print-directory interpreter
	"$(BIN)/python" -m pip install --quiet --editable ".[dev]"
	for model in en_core_web_sm en_core_web_lg; do \
	  "$(BIN)/python" -m pip show --quiet $$model || "$(BIN)/python" -m spacy download $$model || exit 1; \
	done
	touch $@

# conda-forge's CUDA build of the same torch. Without conda, pip has already installed one on Linux.
cuda: env
ifneq ($(CONDA),)
	"$(CONDA)" remove --quiet --yes --force --prefix "$(CURDIR)/.venv" pytorch-cpu
	"$(CONDA)" install --quiet --yes --prefix "$(CURDIR)/.venv" --override-channels --channel conda-forge \
	  "pytorch-gpu=2.13" "torchvision=0.28=*cuda*"
endif
	"$(BIN)/joganic" doctor --device cuda --preset tiny

demo: env
	"$(BIN)/luigi" --module tasks Report --preset newsroom
	"$(BIN)/python" -m tasks.commands.demo

bench: env
	"$(BIN)/python" -m pip install --quiet --editable ".[bench]"
	"$(BIN)/python" -m benchmarks.speed --source "$(SOURCE)" --json "$(JSON)" --limit "$(LIMIT)" $(if $(QUICK),--quick)

lint: env
	"$(BIN)/ruff" check .
	"$(BIN)/ruff" format --check .
	"$(BIN)/mypy"
	"$(BIN)/lint-imports"

# Side by side, since mypy uses only one core.
test: env
	$(MAKE) --no-print-directory --jobs 2 lint pytest

pytest: env
	PYTHONDONTWRITEBYTECODE= OMP_NUM_THREADS=1 "$(BIN)/pytest" -q --numprocesses auto --maxprocesses 4 --dist worksteal
