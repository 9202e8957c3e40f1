# ARGS goes to fuzz.py: ARGS='stop stages --seconds 60', or ARGS=--save to minimise what the runs
# found into corpus/. The `server` target downloads libllama and the test model.

.PHONY: fuzz

fuzz: BUILD = build-fuzz
fuzz: ## libFuzzer on every target for ten minutes each, under ASan and UBSan
	@scripts/need $(PACKAGES) libcmocka-dev libevent-dev python3 clang libclang-rt-dev llvm
	@folder=$$(scripts/llama) && $(CONFIGURE) -DTOKDRAW_LLAMA="$$folder" -DTOKDRAW_TESTS=ON \
	    -DTOKDRAW_LLGUIDANCE="$$(scripts/llguidance)" \
	    -DCMAKE_C_COMPILER=clang -DCMAKE_C_FLAGS_RELEASE=-O1 \
	    -DTOKDRAW_SANITIZE=fuzzer-no-link,address,undefined,float-cast-overflow
	@$(COMPILE) --target fuzzer
	@model=$$(scripts/test-model) && TOKDRAW_TEST_MODEL="$$model" \
	    python3 tests/fuzz/fuzz.py $(BUILD) $(if $(JOBS),--jobs $(JOBS)) $(ARGS)
