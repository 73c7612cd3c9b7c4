# Each target builds what it needs in .venv. PYTHON chooses the interpreter: make test PYTHON=python3.13
PYTHON ?= python3
VENV ?= .venv
BIN = $(VENV)/bin
INSTALL = $(BIN)/python -m pip install --quiet --disable-pip-version-check
PEERS = $(filter --peers,$(ARGS))

.PHONY: demo chat test frameworks redis browser lint docs bench soak

demo: $(VENV)/.local-model
	@$(BIN)/python -m examples.demo

chat: $(VENV)/.chat
	@$(BIN)/python -m examples.web_chat $(ARGS)

# worksteal keeps neighbouring tests on one worker, so that the local servers seldom start twice.
# The tests start many interpreters, and without cached bytecode each would compile all that it imports.
test: export PYTHONDONTWRITEBYTECODE =
test: $(VENV)/.test
	$(BIN)/python -m pytest --numprocesses auto --maxprocesses 4 --dist worksteal $(ARGS)

# The frameworks get an environment of their own, so that what they pin cannot change the suite's.
frameworks: $(VENV)/.pip
	@$(INSTALL) uv
	$(BIN)/uv venv --quiet --allow-existing --python $(BIN)/python $(VENV)-frameworks
	$(BIN)/uv pip install --quiet --python $(VENV)-frameworks --editable . --group frameworks
	$(VENV)-frameworks/bin/python -m pytest tests/sdk/frameworks.py tests/sdk/langchain_standard.py $(ARGS)

redis: $(VENV)/.test
	$(BIN)/python -m pytest tests/project/real_redis.py $(ARGS)

browser: $(VENV)/.browser
	$(BIN)/python -m pytest tests/project/browser.py $(ARGS)

lint: $(VENV)/.test $(VENV)/.lint
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy --strict
	$(BIN)/lint-imports

docs: $(VENV)/.lint
	$(BIN)/python -m docs.tables
	$(BIN)/mkdocs build --strict

bench:
	$(PYTHON) -m benchmarks $(ARGS)
	$(PYTHON) -m benchmarks.long_runs
	$(PYTHON) -m benchmarks.web
	$(PYTHON) -m benchmarks.bedrock $(if $(PEERS),,--no-peers)
	$(PYTHON) -m benchmarks.embeddings
	$(PYTHON) -m benchmarks.files
	$(PYTHON) -m benchmarks.cache $(PEERS)
	$(PYTHON) -m benchmarks.sdk $(PEERS)
	$(PYTHON) -m benchmarks.bulk $(PEERS)
	$(PYTHON) -m benchmarks.replicas $(PEERS)

soak: $(VENV)/.local-model
	$(BIN)/python -m benchmarks.soak $(ARGS)

$(VENV)/.pip:
	@echo "Building an environment in $(VENV) ..."
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 10) and "Python 3.10 or later is needed: set PYTHON=...")'
	@$(PYTHON) -m venv $(VENV)
	@$(INSTALL) 'pip>=25.1'
	@touch $@

$(VENV)/.test: EXTRAS = [cost,mcp,otel]
$(VENV)/.local-model $(VENV)/.chat $(VENV)/.test $(VENV)/.browser $(VENV)/.lint: $(VENV)/.%: pyproject.toml $(VENV)/.pip
	@echo "Installing llmbridge and the $* group ..."
	@$(INSTALL) --no-compile --editable '.$(EXTRAS)' --group $*
	@touch $@
