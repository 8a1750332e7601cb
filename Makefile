# Each target makes what it needs in .venv. Give further arguments as ARGS="...".
PYTHON ?= python3
BIN := .venv/bin
NEEDS := PYTHON="$(PYTHON)" sh packaging/system-packages.sh

# Those named real_* take the path of measured data, so they are run by hand.
SCRIPTS = $(basename $(notdir $(shell grep -l __main__ benchmarks/*.py)))
BENCHMARKS = $(filter-out real_%,$(SCRIPTS))
OPTIONS_files = --paper
OPTIONS_gateway = --endurance
OPTIONS_paper_godec = --draws 3 --sdp
OPTIONS_replay = --day

.PHONY: demo test lint bench deb

demo: .venv/has-gui
	@$(NEEDS) qt
	$(BIN)/fieldfix demo $(ARGS)

test: .venv/has-test
	@$(NEEDS) qt mosquitto
	$(BIN)/python -m pytest $(ARGS)

lint: .venv/has-test .venv/has-lint
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

bench: .venv/has-test .venv/has-bench
	@$(NEEDS) qt mosquitto
	@set -e; $(foreach name,$(BENCHMARKS),printf '## %s\n\n' $(name); \
		$(BIN)/python -m benchmarks.$(name) $(OPTIONS_$(name));)

deb: .venv/has-package
	$(BIN)/python packaging/build_deb.py $(ARGS)

$(BIN)/pip:
	@$(NEEDS) python
	$(PYTHON) -m venv .venv

.venv/has-%: pyproject.toml | $(BIN)/pip
	$(BIN)/python -m pip install --quiet --disable-pip-version-check --editable ".[$*]"
	@touch $@
