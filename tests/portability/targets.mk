.PHONY: test-portability bench-portability portability-tools

test-portability bench-portability portability-tools: BUILD = build-portability

portability-tools: amalgamation
	@scripts/need $(PACKAGES) libcmocka-dev binutils clang lld wasi-libc libclang-rt-dev-wasm32 \
	    python3-venv $(if $(shell command -v node),,nodejs) \
	    $(if $(filter x86_64,$(shell uname -m)),gcc-mingw-w64-x86-64-win32 wine wine64)
	@[ -d $(BUILD)/zig ] || python3 -m venv $(BUILD)/zig
	@$(BUILD)/zig/bin/pip install -q --disable-pip-version-check $$(scripts/pins ziglang)
	@$(CONFIGURE) -DTOKDRAW_PROGRAMS=OFF
	@$(COMPILE)

test-portability: portability-tools ## other flags and systems give the same bits; ARGS="-k word" picks
	@TOKDRAW_BUILD=$(BUILD) python3 -m unittest discover -v -s tests/portability $(ARGS)

bench-portability: portability-tools ## time the amalgamation, Windows and wasm beside CMake's build
	@TOKDRAW_BUILD=$(BUILD) python3 tests/portability/timings.py
