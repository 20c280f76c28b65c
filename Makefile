PYTHON ?= python
KILLS ?= 6
SIZE ?= short
MINUTES ?= 8
BENCHMARKS = tools/benchmarks
LOWEST_TESTS ?= tests/clustering tests/data tests/deploy tests/evaluation tests/gpu tests/report

.PHONY: test lint kill-sweep benchmarks gpu-check authors-check paper-check tracker-check lowest-versions

test:
	$(PYTHON) -m pytest -n auto -m ""

lint:
	$(PYTHON) -m ruff check .
	$(PYTHON) -m ruff format --check .
	$(PYTHON) -m mypy
	lint-imports --no-cache

# SIGKILL at seeded moments: KILLS times for each of IDM, KRC and USL, in one and in two processes.
kill-sweep:
	$(PYTHON) -m pytest tests/engine/test_kills.py -k sweep --kills $(KILLS)

benchmarks:
	$(PYTHON) $(BENCHMARKS)/clustering.py
	$(PYTHON) $(BENCHMARKS)/scale.py
	$(PYTHON) $(BENCHMARKS)/scoring.py

# Needs no network and no data.
gpu-check:
	@$(PYTHON) -c "import sys, torch; sys.exit(None if torch.cuda.is_available() else 'No GPU was found.')"
	$(PYTHON) -m pytest -m cuda
	$(PYTHON) $(BENCHMARKS)/clustering.py --rounds 1
	$(PYTHON) $(BENCHMARKS)/scoring.py --queries 3368 --gallery 15913

# The same weights and batches through the authors' code and ours. IDM and KRC are their clones.
authors-check:
	$(PYTHON) tools/authors/check.py --idm "$(IDM)" --krc "$(KRC)"

# A slice of MINUTES. Give it again until it writes the table. SIZE=paper takes the papers' steps.
paper-check:
	$(PYTHON) $(BENCHMARKS)/paper_check.py logs/paper-check/$(SIZE) --size $(SIZE) --minutes $(MINUTES)

# Installs exactly the floors of pyproject.toml in a temporary environment, which takes 8 GB.
lowest-versions:
	set -e; scratch=$$(mktemp -d); trap 'rm -rf "$$scratch"' EXIT; \
	sed -n 's/^    "\(.*\)>=\(.*\)",$$/\1==\2/p' pyproject.toml > "$$scratch/floors.txt"; \
	$(PYTHON) -m venv "$$scratch/env"; \
	"$$scratch/env/bin/pip" install --no-compile -r "$$scratch/floors.txt" ".[dev]"; \
	"$$scratch/env/bin/pytest" -q -m "not browser" $(LOWEST_TESTS)

# Each tracker's rows against Embedder's. Both are AGPL-3.0, so each gets an environment of its own.
tracker-check:
	$(PYTHON) tools/trackers/check.py "$(CHECKPOINT)" "$(CROPS)"
