.PHONY: parity

parity: bench-build ## compare live with transformers and libllama; ARGS goes to pytest
	@TOKDRAW_BENCH_BUILD=$(BENCH_BUILD) "$$(scripts/peers)/bin/python" -m pytest -q tests/parity $(ARGS)
