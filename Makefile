PYTHON ?= python3
GOAL ?= Look up order 4471 and track its tracking_code. Where is the parcel?
PORT ?= 8000

BIN := .venv/bin
SHOP := examples/orders/tools.py
NODE_CLIENTS := @ag-ui/client@1.0.5 @modelcontextprotocol/conformance@0.1.16
# More workers than a small machine has cores, since many tests wait for a server or a browser.
PYTEST := $(BIN)/pytest -q -n 4 --dist worksteal
extras.base :=
extras.local := [local]
extras.dev := [dev,mcp,postgres]

# $(call setting,NAME,FALLBACK): what the environment, .env or planfold.toml says, if anything.
setting = "$$($(BIN)/python -c 'import json, sys, planfold.config.settings as s; \
	sys.excepthook = lambda _, error, __: print("planfold:", error, file=sys.stderr); \
	value = s.load_settings().$(1) or "$(2)"; \
	print(value if isinstance(value, str) else json.dumps(value))')"
MODEL = $(call setting,model,local)

export GOAL

.PHONY: help demo serve studio test test-slow interop lint model compiled openapi constraints
.PRECIOUS: .venv/has-%

help: ## List the targets
	@sed -n 's/^\([a-z-]*\):.*## /\1\t/p' Makefile | expand -t 13

demo: model ## Start the service, POST a goal about the example shop, and show the run
	@PLANFOLD_MODEL=$(MODEL) $(BIN)/python examples/orders/demo.py "$$GOAL"

serve: model ## Serve the example shop, with the console
	@$(BIN)/planfold serve --model $(MODEL) --tools $(SHOP) --port $(PORT)

studio: .venv/has-dev model ## Open the graph in LangGraph Studio
	@PLANFOLD_MODEL=$(MODEL) PLANFOLD_TOOLS=$(call setting,tools,$(SHOP)) \
		LANGGRAPH_CLI_NO_ANALYTICS=1 $(BIN)/langgraph dev $(ARGS)

test: compiled ## Run the tests, which need no key and no model
	$(PYTEST) -m 'not slow' $(ARGS)

test-slow: compiled ## Test the console in Chromium, fuzz the API, and kill the service at random
	$(PYTEST) -m slow $(ARGS)

interop: .venv/has-dev ## Test AG-UI and MCP with their own clients in Node 22
	npm install --silent --no-package-lock --prefix .venv/node $(NODE_CLIENTS)
	PLANFOLD_TEST_NODE=$(CURDIR)/.venv/node $(BIN)/pytest -q tests/protocols/test_node_clients.py

lint: .venv/has-dev .venv/has-local ## Check style, types and the direction of imports
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy
	$(BIN)/lint-imports

openapi: .venv/has-dev ## Record a change of the routes or events in tests/api/surface.txt
	PUBLISH_OPENAPI=1 $(BIN)/pytest -q tests/api/test_openapi.py -k published

constraints: ## Pin the newest versions that pyproject.toml allows (needs uv)
	uv pip compile -q pyproject.toml --all-extras --universal --python-version 3.11 --upgrade \
		--no-header --no-annotate -o constraints.txt

# Bad settings stop make here. The embedded model is installed only if no other is configured.
model: .venv/has-base
	@model=$(MODEL) && case "$$model" in local | local:*) $(MAKE) -s .venv/has-local ;; esac

# Once, and not in each process that a test starts.
compiled: .venv/has-dev
	@$(BIN)/python -m compileall -q app graphs

.venv/has-%: pyproject.toml constraints.txt | $(BIN)/python
	@echo "Installing planfold$(extras.$*) into .venv"
	@$(BIN)/python -m pip install -q --disable-pip-version-check -c constraints.txt -e '.$(extras.$*)'
	@touch $@

$(BIN)/python:
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11) and \
		"planfold needs Python 3.11 or later. Try: make PYTHON=python3.12")'
	@$(PYTHON) -m venv .venv
