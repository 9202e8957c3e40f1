.PHONY: test-rust

# Debian 12 keeps a recent Rust under these names.
RUST_PACKAGES = $(if $(shell grep -sx VERSION_CODENAME=bookworm /etc/os-release), \
	cargo-web rustfmt-web rust-web-clippy,cargo rustfmt rust-clippy)

# clippy links nothing, so `true` can stand in for the C tools.
test-rust: export CARGO_TARGET_DIR = $(CURDIR)/build-rust
test-rust: ## the Rust crate's tests, clippy and rustfmt
	@scripts/need gcc libc6-dev $(if $(shell cargo clippy -V 2>/dev/null),,$(RUST_PACKAGES))
	@. scripts/checks && cd bindings/rust && \
	    check rustfmt cargo fmt --check && \
	    check clippy env CC=true AR=true cargo clippy --offline --all-targets -- -D warnings && \
	    check tests cargo test --offline && summary
