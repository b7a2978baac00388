SHELL := bash
PYTHON ?= python3
BIN := .venv/bin
RUNS ?= runs/paper

.PHONY: demo test quick lint docs install bench paper paper-spatial paper-alignment

demo: .venv/.core
	$(BIN)/groundlab demo --workdir=runs/demo

test: .venv/.test
	$(BIN)/pytest --numprocesses=2 --dist=loadfile --no-loadscope-reorder

quick: .venv/.test
	$(BIN)/pytest --numprocesses=2 --dist=loadfile --no-loadscope-reorder -m "not slow"

lint: .venv/.lint
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy

docs: .venv/.all
	$(BIN)/python -m experiments.cli.reference docs
	$(BIN)/mkdocs build --strict

bench: .venv/.bench
	$(BIN)/groundlab bench

# Each of these resumes where it was stopped. docs/reproducing.md has the rest.
paper: paper-spatial paper-alignment
	$(BIN)/groundlab paper $(RUNS)

paper-spatial: install
	for config in puddle_rl puddle_supervised blocks_rl blocks_supervised puddle_planner \
			puddle_once puddle_goal_map blocks_planner blocks_open sail_planner blind; do \
		$(BIN)/groundlab sweep --config=$$config --workdir=$(RUNS)/$$config || exit; \
	done
	$(BIN)/groundlab sweep --config=puddle_open --grid=seed=0 --workdir=$(RUNS)/puddle_open

paper-alignment: install
	$(BIN)/groundlab sweep --config=align_tuning --workdir=$(RUNS)/align_tuning
	$(BIN)/groundlab sweep --config=align_conditions --workdir=$(RUNS)/align_conditions
	for pair in {multires,joint}:{robocup,robocup_stitched,premier_league} \
			joint:{robocup_korean,hockey,forecasts}; do \
		$(BIN)/groundlab sweep --config=align_$${pair%:*} --config.data.name=$${pair#*:} \
			--workdir=$(RUNS)/align_$${pair/:/-} || exit; \
	done
	grep -E '"id": "(3753984|3754012|3754147)-' \
		experiments/datasets/manifests/premier_league_gold.jsonl \
		| awk 'NR % 3 == 0 && NR <= 600' > $(RUNS)/validation_labels.jsonl
	$(BIN)/groundlab train --config=align_joint --config.data.name=premier_league \
		--config.data.labels=$(RUNS)/validation_labels.jsonl --workdir=$(RUNS)/align_labels

install: .venv/.all .venv/.pipeline

$(BIN)/python:
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11) and \
		"groundlab needs Python 3.11 or newer. Name one, as in: make demo PYTHON=python3.12")'
	$(PYTHON) -m venv .venv

# Each stamp file records that the package, with those extras, is installed.
.venv/.core: pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install --quiet --editable .
	@touch $@

.venv/.test .venv/.lint .venv/.bench: .venv/.%: pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install --quiet --editable '.[$*]'
	@touch .venv/.core $@

# With this many packages, uv saves minutes.
.venv/.all: pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install --quiet uv
	$(BIN)/uv pip install --quiet --compile-bytecode --python $(BIN)/python --editable '.[test,lint,docs,bleu,encoder,explore,export,feeds,gymnasium,gymnax,mlflow,parquet,parser,search,slurm,wandb]'
	@touch .venv/.core .venv/.test .venv/.lint $@

# pip cannot install spaCy's English pipeline. It comes from conda-forge, or else from spaCy.
.venv/.pipeline: | .venv/.all
	if command -v micromamba >/dev/null && micromamba create --quiet --yes --no-deps \
		--prefix $(CURDIR)/.venv/pipeline --channel conda-forge spacy-model-en_core_web_sm=3.8; then \
		cp -R $$(find .venv/pipeline -name 'en_core_web_sm*' -prune) \
			"$$($(BIN)/python -c 'import site; print(site.getsitepackages()[0])')"; \
	else $(BIN)/python -m spacy download en_core_web_sm; fi
	$(BIN)/python -c 'import en_core_web_sm'
	@touch $@
