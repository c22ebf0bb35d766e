PYTHON ?= python3
CONF ?= conf/quickstart.yaml
BIN := .venv/bin
READY := .venv/.ready
# Compiled to bytecode by `make setup`, so that a job's nodes do not all do it at once.
PRECOMPILED = .venv/lib
# After `make bundle`, nothing needs a package index.
OFFLINE := $(if $(wildcard wheels/*.whl),--no-index --find-links wheels)

# $(call flag,--trace,TRACE) gives --trace 'the value', or nothing if the variable is empty.
quote = '$(subst ','\'',$(1))'
flag = $(if $(value $(2)),$(1) $(call quote,$(value $(2))))
STUDY = $(call quote,$(value CONF)) $(call flag,--trace,TRACE) $(call flag,--trials,TRIALS) $(call flag,--out,OUT)

# Only the command line sets these: shells export names such as TIME and PORT for other ends.
$(foreach name,AGENT TRACE SLURMCONF DUMPS TRIALS OUT WORKERS NODES TIME SITE DIR PORT ONLY CQSIM BOOKSIM ARGS,$(eval $(name) =))

.PHONY: help setup sweep train flagship tune whatif submit reproduce report ui test test-quick lint reference bench wheel bundle lock

help: ## Show this list
	@awk -F ':.*## ' '/^[a-z-]+:.*## / { printf "make %-10s %s\n", $$1, $$2 }' Makefile

setup: $(READY) ## Create .venv from the locked versions

$(BIN)/pip:
	@$(PYTHON) -c 'import sys; sys.version_info >= (3, 11) or sys.exit("schedlab needs Python 3.11 or later: make PYTHON=...")'
	$(PYTHON) -m venv .venv

$(READY): requirements.lock pyproject.toml setup.py | $(BIN)/pip
	$(BIN)/pip install --quiet --no-deps --no-compile $(OFFLINE) -r requirements.lock
	$(if $(PRECOMPILED),$(BIN)/python -W ignore -m compileall -qq -j 0 $(PRECOMPILED) || true) # some files are for other Pythons
	$(BIN)/pip install --quiet --no-deps --no-build-isolation --config-settings editable_mode=compat -e .
	$(BIN)/python -m compileall -q schedlab sim_engine policies sweeps orchestrator
	@touch $@

sweep: $(READY) ## Run a study: CONF=file [TRACE=log] [TRIALS=n] [WORKERS=n] [OUT=dir] [ARGS=...]
	$(BIN)/schedlab sweep $(STUDY) $(call flag,--workers,WORKERS) $(ARGS)

train: CONF = conf/train.yaml
train: $(READY) ## Train agents: [CONF=file] [AGENT=name] [TRACE=log] [WORKERS=n] [OUT=dir] [ARGS=...]
	$(BIN)/schedlab train $(STUDY) $(call flag,--agent,AGENT) $(call flag,--workers,WORKERS) $(ARGS)

flagship: CONF = conf/flagship.yaml
flagship: sweep ## Every effect at once on the Theta year; needs SCHEDLAB_DATA: [WORKERS=n] [OUT=dir]

tune: $(READY) ## Advise on Slurm's settings: TRACE=log-or-folder [SLURMCONF=file] [DUMPS='files'] [TRIALS=n] [OUT=dir]
	@test -n $(call quote,$(value TRACE)) || { echo 'Name the log: make tune TRACE=jobs.txt' >&2; exit 2; }
	$(BIN)/schedlab tune $(call flag,,TRACE) $(call flag,--slurm-conf,SLURMCONF) \
		$(foreach DUMP,$(value DUMPS),$(call flag,--slurm-dump,DUMP)) $(call flag,--trials,TRIALS) \
		$(call flag,--workers,WORKERS) $(call flag,--out,OUT) $(ARGS)

whatif: CONF =
whatif: $(READY) ## Compare scenarios with today: CONF=file [TRACE=log-or-folder] [WORKERS=n] [OUT=dir] [ARGS=...]
	@test -n $(call quote,$(value CONF)) || { echo 'Name the file: make whatif TRACE=mysite CONF=scenarios.yaml' >&2; exit 2; }
	$(BIN)/schedlab whatif $(call flag,,TRACE) $(call flag,,CONF) $(call flag,--workers,WORKERS) $(call flag,--out,OUT) $(ARGS)

submit: $(READY) ## Run it as a Slurm or PBS job: CONF=file NODES=n TIME=2h [TRACE=log] [SITE=profile]
	$(BIN)/schedlab submit $(STUDY) $(call flag,--nodes,NODES) $(call flag,--time,TIME) $(call flag,--site,SITE) \
		$(call flag,--agent,AGENT) $(ARGS)

reproduce: $(READY) ## Set the published claims beside our results: [ONLY=names] [ARGS=--full] [WORKERS=n] [OUT=dir]
	$(BIN)/schedlab reproduce $(call flag,--only,ONLY) $(call flag,--workers,WORKERS) $(call flag,--out,OUT) $(ARGS)

report: $(READY) ## Write a study's report again: DIR=folder
	$(BIN)/schedlab report $(call flag,,DIR) $(ARGS)

ui: $(READY) ## Browse runs in MLflow: [DIR=folder] [PORT=n]
	$(BIN)/schedlab ui $(call flag,,DIR) $(call flag,--port,PORT) $(ARGS)

test: $(READY) ## Run the tests; those of real logs need SCHEDLAB_DATA
	$(BIN)/pytest --numprocesses 3 --dist loadfile --no-loadscope-reorder $(ARGS)

test-quick: $(READY) ## Run the tests that are not marked slow, in two to three minutes
	$(BIN)/pytest --numprocesses 2 --dist loadfile --no-loadscope-reorder -m 'not slow' $(ARGS)

lint: $(READY) ## Check the code with Ruff, mypy and import-linter
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

reference: $(READY) ## Write docs/reference/ from the code
	$(BIN)/python -m orchestrator.reference docs/reference

bench: $(READY) ## Measure the engine against its targets: [CQSIM=checkout] [BOOKSIM=binary]; ARGS=--help lists more
	$(BIN)/python -m benchmarks $(call flag,--cqsim,CQSIM) $(call flag,--booksim,BOOKSIM) $(ARGS)

wheel: | $(BIN)/pip ## Build schedlab's wheel in dist/
	rm -rf build # or files that have since been removed would be packed
	$(BIN)/pip wheel --quiet --no-deps --wheel-dir dist .

bundle: wheel ## Gather it and all that it needs in wheels/, for a centre with no package index
	$(BIN)/pip download --quiet --no-deps --only-binary :all: --dest wheels $(ARGS) -r requirements.lock
	cp dist/schedlab-*.whl wheels/

lock: ## Bring requirements.lock into line with pyproject.toml; needs uv
	uv pip compile pyproject.toml --extra dev --universal --python-version 3.11 --no-header --no-annotate -o requirements.lock
