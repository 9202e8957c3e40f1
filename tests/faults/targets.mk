.PHONY: test-faults test-threads

test-faults: export LOCPATH = $(abspath $(BUILD))/locales
test-faults: ## test the library and the program past their limits, and in a Turkish locale
	@scripts/need $(PACKAGES) libcmocka-dev python3 locales
	@$(CONFIGURE) -DTOKDRAW_TESTS=ON
	@$(COMPILE) --target tokdraw_program faults_limits faults_locale
	@mkdir -p "$$LOCPATH" && localedef -i tr_TR -f ISO-8859-9 "$$LOCPATH/tr_TR.ISO-8859-9"
	@$(BUILD)/tests/faults/faults_limits
	@$(BUILD)/tests/faults/faults_locale
	@PYTHONPATH=tests/cli TOKDRAW_PROGRAM=$(BUILD)/tokdraw python3 -m unittest discover -v -s tests/faults

THREADED_TESTS = test_tour test_batch test_sequence
# Before LLVM 18 and GCC 14, ThreadSanitizer cannot start under recent kernels' address randomisation.
FIXED_ADDRESSES = $(shell setarch -R true 2>/dev/null && echo setarch -R)

test-threads: BUILD = build-threads
test-threads: ## the tests that start threads, under ThreadSanitizer
	@scripts/need $(PACKAGES) libcmocka-dev
	@$(CONFIGURE) -DTOKDRAW_TESTS=ON -DTOKDRAW_PROGRAMS=OFF -DTOKDRAW_SANITIZE=thread \
	    -DCMAKE_C_FLAGS_RELEASE=-O1
	@$(COMPILE) --target $(THREADED_TESTS)
	@for test in $(THREADED_TESTS); do $(FIXED_ADDRESSES) $(BUILD)/tests/$$test || exit 1; done
