.PHONY: cuda cuda-host test-cuda test-cuda-python gpu-check

cuda: ## build/libtokdraw_cuda; needs nvcc
	@scripts/need $(PACKAGES) g++
	@$(CONFIGURE) -DTOKDRAW_CUDA=ON
	@$(COMPILE) --target tokdraw_cuda_static tokdraw_cuda_shared

cuda-host: ## build/tokdraw-cuda-host, whose `run` goes through the CUDA kernel on the CPU
	@scripts/need $(PACKAGES) g++
	@$(CONFIGURE) -DTOKDRAW_CUDA_HOST=ON
	@$(COMPILE) --target tokdraw-cuda-host

test-cuda: BUILD = build-sanitize
test-cuda: ## the CUDA back end's tests that need no GPU, under AddressSanitizer
	@scripts/need $(PACKAGES) g++ libcmocka-dev python3
	@$(CONFIGURE) -DTOKDRAW_CUDA_HOST=ON -DTOKDRAW_TESTS=ON -DCMAKE_C_FLAGS_RELEASE=-O1 \
	    -DCMAKE_CXX_FLAGS_RELEASE=-O1 -DTOKDRAW_SANITIZE=address,undefined,float-cast-overflow
	@$(COMPILE) --target cuda-host-tests
	@tests/cuda/shim-check $(BUILD)

# The package goes into a folder of its own, and the tests run outside the editable environment.
test-cuda-python: ## test the Python binding and adapters on the same shim
	@scripts/need g++
	@site=$$(tests/cuda/python/shim-site) && PYTHONPATH=$$site OMP_NUM_THREADS=1 \
	    "$$(scripts/peers)/bin/python" -m pytest -q tests/cuda/python

gpu-check: ## correctness, the Python path and the speed targets on a real GPU
	@JOBS=$(JOBS) tests/cuda/gpu-check build-gpu
