PYTHON ?= $(if $(shell command -v python3.13),python3.13,python3)
export PATH := $(CURDIR)/.venv/bin:$(PATH)

.PHONY: repro test quick samples

repro: .venv/installed
	.venv/bin/dvc repro
	@cat metrics/leaderboard.md

# The tests start hundreds of processes, which should not each compile the source again.
test: .venv/installed-dev
	.venv/bin/ruff check .
	.venv/bin/ruff format --check .
	.venv/bin/mypy
	.venv/bin/lint-imports
	.venv/bin/python -m compileall -q src
	OMP_NUM_THREADS=1 .venv/bin/pytest --numprocesses=2 --dist=loadfile

# A minute or two, with no DVC and no pretrained model.
quick: .venv/installed-dev
	OMP_NUM_THREADS=1 HF_HUB_OFFLINE=1 .venv/bin/pytest --numprocesses=2 --dist=loadfile -m "not slow"

# All six public formats from raw files to metrics, on generated files.
samples: .venv/installed
	test -d samples || .venv/bin/nextitem init samples --samples
	cd samples && ../.venv/bin/dvc repro

.venv/installed: pyproject.toml constraints.txt
	@$(PYTHON) -c 'import sys; sys.exit(None if sys.version_info[:2] == (3, 13) else \
		"nextitem needs Python 3.13, the newest for which gensim has a build. Name it, as in: make PYTHON=python3.13")'
	$(PYTHON) -m venv .venv
	.venv/bin/pip install --constraint constraints.txt --editable .
	touch $@

# The test tools come apart, since pytrec_eval-terrier, which ir-measures needs, has no wheel for Linux on Arm.
.venv/installed-dev: .venv/installed
	.venv/bin/pip install --constraint constraints.txt --editable ".[dev]"
	touch $@
