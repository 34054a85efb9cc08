# `lint` covers all the Python in the checkout, and checks its topologies against the schema.
CACHE ?= $(or $(XDG_CACHE_HOME),$(HOME)/.cache)/gale-dev
PINNED = check-jsonschema==0.40.0 componentize-py==0.25.1 mypy==2.5.0 pytest==9.2.0 ruff==0.17.8
TOOLS = $(CACHE)/python-$(firstword $(shell echo $(PINNED) $$(python3 -V) | cat - ../wit/*.wit | cksum))
TOOL = PYTHONPATH="$(TOOLS)" PYTHONDONTWRITEBYTECODE=1 python3 -m
MYPY = MYPYPATH="$(TOOLS)/bindings:." $(TOOL) mypy --cache-dir "$(CACHE)/mypy"
GUESTS = ../conformance/python/guest.py ../../cli/templates/python/bolts.py \
	$(wildcard ../../topologies/polyglot/*.py ../../topologies/spam/*.py ../../bench/topologies/split.py)
TOPOLOGIES = $(wildcard ../../topologies/*/topology.yaml ../../cli/templates/*/topology.yaml \
	../../bench/topologies/*.yaml ../../bench/race/gale/*.yaml)

.PHONY: test lint tools

test: tools
	$(TOOL) pytest -q -p no:cacheprovider tests

lint: tools
	"$(TOOLS)/bin/ruff" check --no-cache ../..
	"$(TOOLS)/bin/ruff" format --no-cache --check ../..
	$(MYPY) gale $(GUESTS)
	$(TOOL) check_jsonschema --schemafile ../../spec/topology.schema.json $(TOPOLOGIES)

tools:
	@test -d "$(TOOLS)/bindings" || { \
		python3 -m pip install --quiet --upgrade --target "$(TOOLS)" $(PINNED) \
		&& PYTHONPATH="$(TOOLS)" "$(TOOLS)/bin/componentize-py" -d ../wit bindings "$(TOOLS)/bindings"; }
