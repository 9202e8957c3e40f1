.PHONY: engine test-model test-engine bench-server

engine: ## build/tokdraw with `generate` and `serve`; LLAMA=DIR names a built checkout or a prefix
	@scripts/need $(PACKAGES) libevent-dev
	@$(CONFIGURE) $(if $(LLAMA),-U 'LLAMA_*' -U 'GGML_*' -DTOKDRAW_LLAMA="$(LLAMA)")
	@if grep -Eq '^LLAMA_.*NOTFOUND' $(BUILD)/CMakeCache.txt; then \
	    folder=$$(scripts/llama) && $(CONFIGURE) -DTOKDRAW_LLAMA="$$folder"; fi
	@if ! grep -q '^LLGUIDANCE_LIBRARY:FILEPATH=/' $(BUILD)/CMakeCache.txt; then \
	    folder=$$(scripts/llguidance) && $(CONFIGURE) -DTOKDRAW_LLGUIDANCE="$$folder"; fi
	@$(COMPILE) --target tokdraw_engine tokdraw_program

test-model: ## a small real model, as build/models/test.gguf
	@mkdir -p $(BUILD)/models
	@model=$$(scripts/test-model) && ln -sf "$$model" $(BUILD)/models/test.gguf
	@echo "The model is $(BUILD)/models/test.gguf"

test-engine: engine test-model ## test `generate` and `serve`; TOKDRAW_CHECKED_PROGRAM names a build with sanitizers
	@"$$(scripts/peers)/bin/python" -m venv --system-site-packages $(BUILD)/engine-venv
	@$(BUILD)/engine-venv/bin/pip install -q --disable-pip-version-check \
	    $$(scripts/pins gguf httpx jsonschema langchain-openai openai prometheus_client)
	@TOKDRAW_BUILD=$(BUILD) $(BUILD)/engine-venv/bin/python -m pytest -q tests/engine $(ARGS)

bench-server: engine test-model ## throughput beside llama-server; ARGS=--help lists the options
	@scripts/need python3
	@python3 bench/server.py $(BUILD) $(ARGS)
