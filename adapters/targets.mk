.PHONY: test-llama

test-llama: ## test the llama.cpp adapter against the real libllama
	@scripts/need $(PACKAGES) libcmocka-dev clang-tidy
	@$(CONFIGURE)
	@$(COMPILE) --target tokdraw_static
	@tests/llama/run $(BUILD)
