.PHONY: parameter-reference
parameter-reference: ## rewrite the tables of docs/parameters.md from the library's own
	@scripts/need $(PACKAGES) libcmocka-dev
	@$(CONFIGURE) -DTOKDRAW_TESTS=ON
	@$(COMPILE) --target test_parameter_reference
	@$(BUILD)/tests/test_parameter_reference --write
