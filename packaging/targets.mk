PREFIX ?= /usr/local

.PHONY: install package amalgamation

install: all ## install under PREFIX, and DESTDIR if that is set
	@cmake --install $(BUILD) --prefix "$(PREFIX)"

# A folder of its own, so that a package never links to a libllama that `make engine` fetched.
package: ## a tarball and a .deb, in build-package/
	@scripts/need dpkg-dev file
	@$(MAKE) --no-print-directory all BUILD=build-package
	@cd build-package && cpack

amalgamation: ## the library as two files to copy: build/amalgamation/tokdraw.c and tokdraw.h
	@scripts/need python3
	@python3 packaging/amalgamate.py $(BUILD)/amalgamation
