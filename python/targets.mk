.PHONY: test-python test-install test-vllm bench-python bench-head
.PHONY: test-install-cuda test-vllm-serving bench-vllm

test-python: ## test the Python package, the transformers adapter and their examples
	@scripts/need espeak-ng
	@python=$$(scripts/python-env gguf jsonschema llguidance mypy psutil) && \
	    OMP_NUM_THREADS=1 "$$python" -m pytest -q tests/python

test-install: ## install the Python package from a wheel, the sdist and a git URL
	@scripts/need git
	@python=$$(scripts/python-env build) && "$$python" -m pytest -q tests/python-install

test-install-cuda: ## install it where there is an nvcc
	@tests/cuda/python/install-check

# These stop at the first failure: after an exception, the engine spins for ever on its lost requests.
test-vllm: ## test the vLLM adapters against vLLM's own wheels
	@TOKDRAW_SITE=$$(tests/cuda/python/shim-site) && export TOKDRAW_SITE && \
	    VLLM_VERSION=0.33.0 tests/vllm/run -m pytest -q -x tests/vllm -k legacy && \
	    tests/vllm/run -m pytest -q -x tests/vllm -k 'not legacy'

test-vllm-serving: ## test vLLM's HTTP server with real models and two ranks; takes minutes
	@tests/vllm/run -m pytest -q -x tests/vllm/serving.py

bench-vllm: ## the host's time for a step of the vLLM adapter
	@VLLM_LOGGING_LEVEL=ERROR tests/vllm/run tests/vllm/overhead.py

# The baseline links the very library that the extension does.
bench-python: ## what a call from Python adds, and `generate` and beams with and without tokdraw
	@python=$$(scripts/python-env) && \
	    $(CC) -O2 -shared -fPIC -Iinclude python/bench/baseline.c build/python/libtokdraw.a \
	        -lm -pthread -o build/python/baseline.so && \
	    "$$python" python/bench/overhead.py build/python/baseline.so && echo && \
	    "$$python" python/bench/generate.py && echo && \
	    "$$python" python/bench/beams.py

bench-head: ## drawing from the hidden state against torch's product; ARGS names the models
	@scripts/need espeak-ng
	@python=$$(scripts/python-env) && "$$python" python/bench/head.py $(ARGS)
