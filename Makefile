# Builds stay outside the checkout, so that a fresh clone reuses them.
CACHE = $(or $(XDG_CACHE_HOME),$(HOME)/.cache)/gale-dev
export CARGO_TARGET_DIR ?= $(CACHE)/target
export PATH := $(PATH):$(CACHE)/servers/bin

GALE = "$(CARGO_TARGET_DIR)/release/gale"
BENCH = "$(CARGO_TARGET_DIR)/release/gale-bench"
NEED = scripts/prerequisites "$(CACHE)/servers"
GUEST_TARGET = wasm32-wasip2
# Each has the targets `test` and `lint`, and installs its tools under CACHE.
SDKS = $(dir $(wildcard sdk/*/Makefile))
EACH_SDK = for sdk in $(SDKS); do $(MAKE) -C $$sdk CACHE="$(CACHE)" $@ || exit; done

.PHONY: word-count release dist check-deploy test lint bench race baseline quick instructions chaos soak cluster bench-tools guest-target

# Counts the words of INPUT into counts.jsonl, and shows the commonest.
# It builds Gale without its optional features, which word count does not use and which take minutes to compile.
word-count:
	@$(NEED) rust cc
	cargo build --locked --release --package gale --no-default-features
	$(GALE) run topologies/word-count/topology.yaml --set "input=$${INPUT:-README.md}" --set output=counts.jsonl
	@echo "The commonest words in counts.jsonl:"
	@awk -F '"count":' '{ last[$$1] = $$2 + 0 "\t" $$0 } END { for (word in last) print last[word] }' \
		counts.jsonl | sort -rn | awk -F '\t' 'NR <= 5 { print $$2 }'

release:
	@$(NEED) rust cc perl
	cargo build --locked --release --package gale

# See docs/deploying.md for both.
dist: release
	scripts/dist $(GALE) dist

check-deploy:
	scripts/fetch-validators "$(CACHE)/validators"
	scripts/check-deploy "$(CACHE)/validators"

# With PUBLIC_DATA set to a folder of public data sets, it also runs the tests that read them.
test:
	@$(NEED) rust cc perl openssl python node go etcd weed postgres kcat java chromium ip mosquitto
	scripts/fetch-registry "$(CACHE)/servers"
	scripts/fetch-kafka "$(CACHE)/servers"
	scripts/fetch-storm "$(CACHE)/servers"
	@$(MAKE) --no-print-directory guest-target
	$(EACH_SDK)
	$(if $(PUBLIC_DATA),PUBLIC_DATA="$(abspath $(PUBLIC_DATA))") \
		cargo test --locked --workspace --no-fail-fast $(if $(PUBLIC_DATA),-- --include-ignored)

lint: guest-target
	@cargo clippy --version > /dev/null 2>&1 && cargo fmt --version > /dev/null 2>&1 \
		|| rustup component add clippy rustfmt
	cargo fmt --all --check
	cargo clippy --locked --workspace --all-targets -- --deny warnings
	cargo clippy --locked --package gale --no-default-features -- --deny warnings
	cargo clippy --locked --package gale-topologies --examples --target $(GUEST_TARGET) -- --deny warnings
	@$(NEED) java
	scripts/fetch-storm "$(CACHE)/servers"
	javac -Xlint:all,-path,-classfile -Werror -proc:none -d "$(CACHE)/lint" -cp "$$("$(CACHE)/servers/bin/storm-jars")/*" \
		$$(find operators/jvm/java tests/fixtures/java cli/templates/java/src/main -name '*.java')
	$(EACH_SDK)

# See docs/performance.md. ONLY picks one part, such as ONLY=throughput.
bench: bench-tools
	$(if $(filter-out tables,$(ONLY)),,$(NEED) weed)
	$(if $(filter-out kafka schemas,$(ONLY)),,$(NEED) kcat java && scripts/fetch-kafka "$(CACHE)/servers")
	$(if $(filter-out postgres,$(ONLY)),,$(NEED) postgres)
	$(if $(filter-out spilling,$(ONLY)),,scripts/fetch-peers "$(CACHE)/peers")
	@test -n "$$INPUT" || { echo "usage: make bench INPUT=book.txt" >&2; exit 2; }
	$(BENCH) measure --gale $(GALE) --peers "$(CACHE)/peers" $(ONLY:%=--only %) "$$INPUT"

# See docs/race.md. FLAGS go to `gale-bench race`, as in FLAGS="--only windows --rounds 5".
race: bench-tools
	@test -n "$$INPUT" || { echo "usage: make race INPUT=book.txt" >&2; exit 2; }
	scripts/race $(GALE) $(BENCH) "$(CACHE)/peers" "$$INPUT" $(FLAGS)

# `make baseline` keeps this build. `make quick` fails if a later one is slower, and
# `make instructions`, which needs valgrind, if it takes 3% more instructions.
baseline: bench-tools
	cp $(GALE) "$(CACHE)/baseline"

quick instructions: bench-tools
	@test -n "$$INPUT" || { echo "usage: make $@ INPUT=book.txt" >&2; exit 2; }
	$(BENCH) $@ $(GALE) "$(CACHE)/baseline" "$$INPUT"

# Strikes a cluster with faults drawn from SEED, for SECONDS, and checks that every tuple arrives:
# at least once for half that time, and exactly once for the rest. With ISOLATED=1 each machine has
# its own network and disk, and tokens and TLS are on. See docs/chaos.md.
SEED ?= $(shell date +%s)
SECONDS ?= 300
chaos: bench-tools
	$(if $(ISOLATED),$(NEED) weed)
	$(if $(ISOLATED),scripts/isolate $(GALE)) $(BENCH) chaos --gale $(GALE) --seed $(SEED) --seconds $(SECONDS) \
		$(if $(ISOLATED),--isolated)

# Submits and kills topologies amid faults, and fails if memory, handles, disk use or etcd have grown.
MINUTES ?= 30
SUBMITS ?= 200
soak: bench-tools
	$(NEED) weed
	scripts/isolate $(GALE) $(BENCH) soak --gale $(GALE) --seed $(SEED) --minutes $(MINUTES) --submits $(SUBMITS)

# etcd, Nimbus and two supervisors on loopback, until Ctrl-C.
cluster: release
	$(NEED) etcd
	@scripts/cluster $(GALE)

bench-tools:
	$(NEED) etcd
	cargo build --locked --release --package gale --package gale-bench

guest-target:
	@test -d "$$(rustc --print target-libdir --target $(GUEST_TARGET))" || rustup target add $(GUEST_TARGET)
