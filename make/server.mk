.PHONY: lint-slack-sdk bench-server bench-team

SLACK_SDK := $(TARGET)/slack-sdk

TEST_PACKAGES += python3-venv
TEST_SETUP += $(SLACK_SDK)/installed
LINTS += lint-slack-sdk
BENCHMARKS += bench-server bench-team
DIST_FILES += bot/slack-manifest.json server/stair.service

$(SLACK_SDK)/installed: bot/fake/requirements.txt
	python3 -m venv $(SLACK_SDK)
	$(SLACK_SDK)/bin/pip install --quiet --requirement $<
	touch $@

lint-slack-sdk: $(SLACK_SDK)/installed
	$(SLACK_SDK)/bin/ruff check --no-cache --line-length 120 bot/fake
	$(SLACK_SDK)/bin/ruff format --no-cache --line-length 120 --check bot/fake
	$(SLACK_SDK)/bin/mypy --strict --allow-untyped-calls --cache-dir $(SLACK_SDK)/mypy bot/fake/check_with_sdk.py

bench-server: ## Measure the team server and the Slack bot under load
	cargo bench --locked --bench server $(if $(AS_ROOT),$(RUN_WITH_SUDO))

bench-team: ## Time each feature over HTTP and in Slack, on a usual incident and on one ten times its size
	@cargo bench --locked --quiet --bench team
