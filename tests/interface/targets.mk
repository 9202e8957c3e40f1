.PHONY: test-interface abi abi-dump

test-interface abi abi-dump: BUILD = build-abi

# Unoptimised, since only the types matter, and with no ccache, whose relative paths hide them.
# The options leave out every path of this machine.
abi-dump:
	@scripts/need $(PACKAGES) abigail-tools binutils
	@$(CONFIGURE) -DCMAKE_C_COMPILER=gcc -DCMAKE_C_COMPILER_LAUNCHER= -DCMAKE_BUILD_TYPE=Debug -DTOKDRAW_PROGRAMS=OFF \
	    -DCMAKE_C_FLAGS=-fdebug-prefix-map=$(CURDIR)/=
	@$(COMPILE) --target tokdraw_shared
	@abidw --headers-dir include --drop-private-types --exported-interfaces-only \
	    --no-corpus-path --no-comp-dir-path --no-show-locs --no-architecture --no-elf-needed \
	    --no-parameter-names --type-id-style hash --out-file $(BUILD)/libtokdraw.abi $(BUILD)/libtokdraw.so
	@nm -D --defined-only --format=just-symbols $(BUILD)/libtokdraw.so | LC_ALL=C sort >$(BUILD)/symbols.txt

abi: abi-dump ## accept today's symbols and ABI as the baseline
	cp $(BUILD)/libtokdraw.abi $(BUILD)/symbols.txt tests/interface/

test-interface: abi-dump ## test the headers, the exported symbols, the ABI and the direction of includes
	@scripts/need g++ clang git python3
	@TOKDRAW_ABI_DUMP=$(BUILD) python3 -m unittest discover -v -s tests/interface
