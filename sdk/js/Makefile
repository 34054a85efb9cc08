# `lint` covers all the JavaScript and TypeScript in the checkout.
CACHE ?= $(or $(XDG_CACHE_HOME),$(HOME)/.cache)/gale-dev
TOOLS = $(CACHE)/js-$(firstword $(shell cksum checks/package-lock.json))
BIN = $(TOOLS)/node_modules/.bin
TSC = "$(BIN)/tsc" --typeRoots "$(TOOLS)/node_modules/@types" --project
FORMATTED = sdk/js sdk/conformance/js cli/templates nimbus/page
LINTED = $(FORMATTED) topologies bench

.PHONY: test lint tools

test:
	node --test tests/*.test.js

lint: tools
	cp checks/eslint.config.js "$(TOOLS)/eslint.config.mjs"
	cd ../.. && "$(BIN)/eslint" --config "$(TOOLS)/eslint.config.mjs" --max-warnings 0 \
		--no-error-on-unmatched-pattern $(LINTED)
	cd ../.. && "$(BIN)/prettier" --print-width 100 --check $(FORMATTED:%="%/**/*.{js,ts,css,html}")
	$(TSC) tsconfig.json
	$(TSC) checks/tsconfig.json
	$(TSC) checks/page.tsconfig.json

tools:
	@test -f "$(TOOLS)/installed" || { \
		mkdir -p "$(TOOLS)" && cp checks/package.json checks/package-lock.json "$(TOOLS)" && cd "$(TOOLS)" \
		&& npm ci --ignore-scripts --no-audit --no-fund --loglevel=error && touch installed; }
