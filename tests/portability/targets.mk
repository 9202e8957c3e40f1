.PHONY: test-portability

test-portability: BUILD = build-portability
test-portability: ## builds by hand and for other systems give the same bits; ARGS="-k word" picks
	@scripts/need $(PACKAGES) libcmocka-dev clang binutils python3
	@$(CONFIGURE) -DTOKDRAW_PROGRAMS=OFF
	@$(COMPILE)
	@TOKDRAW_BUILD=$(BUILD) python3 -m unittest discover -v -s tests/portability $(ARGS)
