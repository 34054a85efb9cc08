# Builds stay outside the checkout, so that a fresh clone reuses them.
export CARGO_TARGET_DIR ?= $(or $(XDG_CACHE_HOME),$(HOME)/.cache)/gale-dev/target

GALE = "$(CARGO_TARGET_DIR)/release/gale"
GUEST_TARGET = wasm32-wasip2

.PHONY: word-count release test lint bench guest-target

# Counts the words of INPUT into counts.jsonl, and shows the commonest.
word-count: release
	$(GALE) run topologies/word-count/topology.yaml --set "input=$${INPUT:-README.md}" --set output=counts.jsonl
	@echo "The commonest words in counts.jsonl:"
	@awk -F '"count":' '{ last[$$1] = $$2 + 0 "\t" $$0 } END { for (word in last) print last[word] }' \
		counts.jsonl | sort -rn | awk -F '\t' 'NR <= 5 { print $$2 }'

release:
	cargo build --locked --release --package gale

test: guest-target
	cargo test --locked --workspace --no-fail-fast

lint: guest-target
	@cargo clippy --version > /dev/null 2>&1 && cargo fmt --version > /dev/null 2>&1 \
		|| rustup component add clippy rustfmt
	cargo fmt --all --check
	cargo clippy --locked --workspace --all-targets -- --deny warnings
	cargo clippy --locked --package gale-topologies --examples --target $(GUEST_TARGET) -- --deny warnings

# See docs/performance.md. ONLY picks one part, such as ONLY=throughput.
bench: release
	@test -n "$$INPUT" || { echo "usage: make bench INPUT=book.txt" >&2; exit 2; }
	cargo run --locked --release --package gale-bench -- measure --gale $(GALE) $(ONLY:%=--only %) "$$INPUT"

guest-target:
	@test -d "$$(rustc --print target-libdir --target $(GUEST_TARGET))" || rustup target add $(GUEST_TARGET)
