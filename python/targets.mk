.PHONY: test-python test-install test-vllm bench-python bench-head

test-python: ## test the Python package, the transformers adapter and their examples
	@scripts/need espeak-ng
	@python=$$(scripts/python-env gguf jsonschema llguidance mypy psutil) && \
	    OMP_NUM_THREADS=1 "$$python" -m pytest -q tests/python

test-install: ## install the Python package from a wheel, the sdist and a git URL
	@scripts/need git
	@python=$$(scripts/python-env build) && "$$python" -m pytest -q tests/python-install

test-vllm: ## test the vLLM adapters against vLLM's own wheel
	@tests/vllm/run

# The baseline links the very library that the extension does.
bench-python: ## what a call from Python adds, and `generate` with and without tokdraw
	@python=$$(scripts/python-env) && \
	    $(CC) -O2 -shared -fPIC -Iinclude python/bench/baseline.c build/python/libtokdraw.a \
	        -lm -pthread -o build/python/baseline.so && \
	    "$$python" python/bench/overhead.py build/python/baseline.so && echo && \
	    "$$python" python/bench/generate.py

bench-head: ## drawing from the hidden state against torch's product; ARGS names the models
	@scripts/need espeak-ng
	@python=$$(scripts/python-env) && "$$python" python/bench/head.py $(ARGS)
