PREFIX ?= /usr/local

.PHONY: install package

install: all ## install under PREFIX, and DESTDIR if that is set
	@cmake --install $(BUILD) --prefix "$(PREFIX)"

# A folder of its own, so that a package never links to a libllama that `make engine` fetched.
package: ## a tarball and a .deb, in build-package/
	@scripts/need dpkg-dev file
	@$(MAKE) --no-print-directory all BUILD=build-package
	@cd build-package && cpack
