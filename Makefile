# Every target sets up .venv by itself, and needs only Python 3.11 or newer.
PYTHON ?= python3
TASK = 1
BIN = .venv/bin
# Thousands of tiny studies would spend a fifth of their time on starting threads and on getting freed memory back.
PYTEST = OPENBLAS_NUM_THREADS=1 MALLOC_MMAP_THRESHOLD_=33554432 MALLOC_TRIM_THRESHOLD_=134217728 \
	$(BIN)/pytest -n auto --maxprocesses 4 --dist worksteal

# Only values from make's own command line count: a shell may well have a NAME or DATA of its own.
given = $(if $(findstring command line,$(origin $(1))),$($(1)))
quote = '$(subst ','\'',$(1))'
flag = $(if $(call given,$(2)),--$(1) $(call quote,$($(2))))

# The URL travels in the environment, unexpanded, so that its password is never echoed.
ifneq ($(value STORAGE),)
ifneq ($(origin STORAGE),environment)
export GRAMTUNE_STORAGE := $(value STORAGE)
endif
endif
unexport STORAGE
READY = .venv/ready$(if $(filter postgres%,$(value GRAMTUNE_STORAGE)),-postgres)

study_name = $(call quote,$(or $(call given,STUDY),$(if $(filter 1 2,$(TASK)),task$(TASK),$(TASK))))
study_flags = $(study_name) $(call flag,trials,TRIALS) $(call flag,variant,VARIANT) $(call flag,workers,WORKERS) \
	$(call flag,data,DATA) $(call flag,name,NAME) $(call given,ARGS)

.PHONY: help install study worker dashboard test test-slow lint bench

help: ## Show this list
	@sed -n 's/^\([a-z-]*\):.*## /\1|/p' Makefile | awk -F'|' '{printf "make %-10s %s\n", $$1, $$2}'
	@echo "Variables: TASK (1, 2 or a built-in name) or STUDY (a file), TRIALS, VARIANT, WORKERS, DATA, STORAGE, NAME, ARGS"

install: $(READY) ## Set up .venv, with the command .venv/bin/gramtune

study: $(READY) ## Run a study to its ensemble and report
	@exec $(BIN)/gramtune run $(study_flags)

worker: $(READY) ## Join a study's search
	@exec $(BIN)/gramtune worker $(study_flags)

dashboard: $(READY) ## Watch the studies in optuna-dashboard
	@exec $(BIN)/gramtune dashboard $(call given,ARGS)

test: .venv/ready-dev ## Run the tests, apart from the slow ones
	$(PYTEST) -m 'not slow' $(call given,ARGS)

test-slow: .venv/ready-dev ## Run the long tests: PostgreSQL, crashes, size limits and nested scores
	$(PYTEST) -m slow $(call given,ARGS)

lint: .venv/ready-dev ## Check style, types and layers
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

bench: .venv/ready-dev .venv/ready-peers ## Measure speed on the corpora in DATA (ARGS=--quick, --full or some parts)
	$(BIN)/python -m benchmarks $(call flag,data,DATA) $(call given,ARGS)

$(BIN)/python:
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11) and "gramtune needs Python 3.11 or newer; name one with PYTHON=")'
	@$(PYTHON) -m venv .venv

install_with = @echo "Installing gramtune$(1) into .venv" >&2 && $(BIN)/python -m pip install --quiet -c constraints.txt -e '.$(1)' >&2

.venv/ready: pyproject.toml constraints.txt | $(BIN)/python
	$(call install_with,)
	@touch $@

.venv/ready-dev: pyproject.toml constraints.txt | $(BIN)/python
	$(call install_with,[dev])
	@touch $@ .venv/ready .venv/ready-postgres

.venv/ready-%: pyproject.toml constraints.txt | $(BIN)/python
	$(call install_with,[$*])
	@touch $@ .venv/ready
