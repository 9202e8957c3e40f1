# The front door to the CMake build. Each target installs what it lacks, and says so.
# `make help` lists the targets that are written as `name: ## what it does`.
#
# BUILD names another build folder, CMAKE_FLAGS adds to the configuration, JOBS limits parallel work.

BUILD ?= build
CMAKE_FLAGS ?=
JOBS ?=

PACKAGES = gcc libc6-dev cmake ninja-build libjansson-dev libyaml-dev
# A test build has assertions, so a target that wants one says so each time.
CONFIGURE = cmake -S . -B $(BUILD) -G Ninja --log-level=NOTICE -DTOKDRAW_TESTS=OFF $(CMAKE_FLAGS)
COMPILE = cmake --build $(BUILD) $(if $(JOBS),--parallel $(JOBS))

.PHONY: all help demo test lint clean
# The targets share one build folder; Ninja does the parallel work.
.NOTPARALLEL:

all: ## the libraries and build/tokdraw (the default)
	@scripts/need $(PACKAGES)
	@$(CONFIGURE)
	@$(COMPILE) --target tokdraw_static tokdraw_shared tokdraw_program

help: ## this list
	@awk -F ':.*## ' '/^[a-z0-9-]+:.*## / { if (FILENAME != last && last) print ""; last = FILENAME; \
	    printf "make %-20s %s\n", $$1, $$2 }' $(MAKEFILE_LIST)

demo: all ## sample real model logits under several settings
	@scripts/demo $(BUILD)/tokdraw

test: ## the C tests and the program's tests
	@scripts/need $(PACKAGES) libcmocka-dev python3
	@$(CONFIGURE) -DTOKDRAW_TESTS=ON
	@$(COMPILE)
	@python3 scripts/run_tests.py suites $(BUILD)

lint: ## the formatters and linters
	@scripts/need $(PACKAGES) libcmocka-dev git clang-format clang-tidy python3 python3-venv
	@$(CONFIGURE) -DTOKDRAW_TESTS=ON
	@scripts/lint $(BUILD)

clean: ## remove every build folder
	rm -rf build build-*/

# Optional parts bring their own targets. A build folder may hold a copy of the sources.
include $(filter-out build%,$(wildcard */targets.mk */*/targets.mk))
