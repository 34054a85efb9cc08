CACHE ?= $(or $(XDG_CACHE_HOME),$(HOME)/.cache)/gale-dev
export GOWORK = off

# The checkout's other Go packages have no go.mod, so they are copied into a module of their own.
GUESTS = $(sort $(dir $(shell cd ../.. && find cli/templates/go sdk/conformance/go topologies bench -name '*.go')))
IN_GUESTS = mkdir -p "$(CACHE)" && copy=$$(mktemp -d "$(CACHE)/go-guests.XXXXXX") && trap 'rm -rf "$$copy"' EXIT \
	&& tar -C ../.. -cf - $(GUESTS) | tar -C "$$copy" -xf - \
	&& ln -s "$(CURDIR)" "$$copy/gale-sdk" && cp ../../cli/templates/go/go.mod.template "$$copy/go.mod" \
	&& cd "$$copy"
VET = go vet ./... && GOOS=wasip1 GOARCH=wasm go vet ./...

.PHONY: test lint

test:
	go test ./...
	@$(IN_GUESTS) && go test ./...

lint:
	@cd ../.. && unformatted=$$(gofmt -l sdk/go $(GUESTS)) && test -z "$$unformatted" \
		|| { echo "run gofmt -w on:" $$unformatted >&2; exit 1; }
	$(VET)
	@$(IN_GUESTS) && $(VET)
