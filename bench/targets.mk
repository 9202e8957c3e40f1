BENCH_BUILD ?= build-bench
BENCH_CONFIGURE = cmake -S . -B $(BENCH_BUILD) -G Ninja --log-level=NOTICE -DTOKDRAW_BENCH=ON \
	-DTOKDRAW_TESTS=OFF $(CMAKE_FLAGS)
BENCH_COMPILE = cmake --build $(BENCH_BUILD) $(if $(JOBS),--parallel $(JOBS))

.PHONY: bench bench-docs bench-quick bench-smoke bench-build bench-growth bench-sequences bench-loops \
	bench-watermarks

bench-build:
	@scripts/need $(PACKAGES)
	@peers=$$(scripts/peers) && $(BENCH_CONFIGURE) -DTOKDRAW_PEERS="$$peers"
	@$(BENCH_COMPILE) --target tokdraw-bench tokdraw-bench-sequences tokdraw_shared

bench: bench-build ## compare with llama.cpp and transformers; writes build-bench/performance.md
	@"$$(scripts/peers)/bin/python" bench/run.py $(BENCH_BUILD) $(ARGS)

bench-docs: bench-build ## the same, and put the figures into docs/ and the README
	@"$$(scripts/peers)/bin/python" bench/run.py $(BENCH_BUILD) --publish $(ARGS)

bench-smoke: bench-build ## one round of everything, to check that the benchmark works
	@"$$(scripts/peers)/bin/python" bench/run.py $(BENCH_BUILD) --smoke

bench-quick: ## time tokdraw alone, with no conda; ARGS=--help lists the filters
	@scripts/need $(PACKAGES)
	@$(BENCH_CONFIGURE)
	@$(BENCH_COMPILE) --target tokdraw-bench
	@$(BENCH_BUILD)/tokdraw-bench $(ARGS)

bench-growth: all ## time and memory at ten times the size of lists, presets and files
	@scripts/need python3
	@python3 bench/growth.py $(BUILD)/tokdraw $(ARGS)

bench-sequences: ## time clone, rollback, save and their kin on a long sequence
	@scripts/need $(PACKAGES)
	@$(BENCH_CONFIGURE)
	@$(BENCH_COMPILE) --target tokdraw-bench-sequences
	@$(BENCH_BUILD)/tokdraw-bench-sequences

bench-loops: ## count the loop stop's hits on greedy GPT-2, and its false alarms on this repository
	@python=$$(scripts/python-env) && "$$python" bench/loops.py

bench-watermarks: ## count each watermark detector's false positives on unmarked text
	@python=$$(scripts/python-env) && "$$python" bench/watermarks.py
