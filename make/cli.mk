.PHONY: bench-cli dist test-install

VALIDATORS := $(TARGET)/validators

TEST_PACKAGES += openssh-client python3-venv sqlite3 time tmux
TEST_SETUP += $(VALIDATORS)/bin/stix2_validator
BENCHMARKS += bench-cli

# On Ubuntu the package would bring in the snap daemon, so there it takes an installed Chrome, or the variable.
ifeq ($(shell . /etc/os-release 2>/dev/null; echo $$ID),debian)
TEST_PACKAGES += chromium
else
export CHROMIUM := $(or $(CHROMIUM),$(shell command -v google-chrome))
TEST_FLAGS += $(if $(CHROMIUM),,$(warning Without Chrome or Chromium the report is not tested in a browser)--skip in_a_browser)
endif

$(VALIDATORS)/bin/stix2_validator:
	python3 -m venv $(VALIDATORS)
	$(VALIDATORS)/bin/pip install --quiet 'stix2-validator==3.3.*' 'check-jsonschema==0.*'

bench-cli: release ## Time each command on a usual incident and on one ten times its size
	@tests/bench/cli.sh $(STAIR)

# Expanded a second time, since other areas add to the variable after this file is read.
.SECONDEXPANSION:
dist: setup release $$(DIST_TARGETS) ## Build the release archive in dist/
	make/archive.sh $(STAIR) dist $(DIST_FILES)

test-install: dist ## Install from the archive and with cargo, and work an incident outside the checkout
	make/test-install.sh dist
