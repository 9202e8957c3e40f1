.PHONY: llama-preload test-llama test-llama-recent bench-llama

# llama.cpp's prefix or checkout, in a recipe.
LLAMA_FOLDER = $(if $(LLAMA),$$(cd "$(LLAMA)" && pwd),$$(scripts/llama))

llama-preload: ## build/libtokdraw-llama.so, for LD_PRELOAD; LLAMA=DIR names a built checkout or a prefix
	@scripts/need $(PACKAGES) binutils
	@folder=$(LLAMA_FOLDER) && $(CONFIGURE) -DTOKDRAW_PRELOAD_FOR="$(if $(LLAMA_BIN),$(abspath $(LLAMA_BIN));)$$folder"
	@$(COMPILE) --target tokdraw_preload

test-llama: llama-preload ## test the llama.cpp adapter, the preload and llama-cpp-python
	@scripts/need libcmocka-dev clang-tidy
	@$(if $(LLAMA),LLAMA_CPP_PYTHON=$${LLAMA_CPP_PYTHON:-none}) \
	    tests/llama-adapters/run $(BUILD) "$(LLAMA_FOLDER)" $(ARGS)

test-llama-recent: ## the same on a later llama.cpp, which it first compiles: ten minutes
	@folder=$$(tests/llama-adapters/build-recent 0.3.38) && \
	    LLAMA_CPP_PYTHON=0.3.38 $(MAKE) test-llama BUILD=build-llama-recent LLAMA="$$folder"

bench-llama: llama-preload ## time the preload and the adapter beside stock llama.cpp; ARGS=--help lists the options
	@$(COMPILE) --target tokdraw_preload_timer tokdraw-llama-adapter-bench
	@python=$$(scripts/python-env gguf) && model=$$(scripts/test-model) && \
	    "$$python" adapters/llama.cpp/bench/compare.py $(BUILD) "$(LLAMA_FOLDER)" "$$model" $(ARGS) && \
	    echo && $(BUILD)/tokdraw-llama-adapter-bench "$$model"
