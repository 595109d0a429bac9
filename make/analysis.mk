REPLAY_ARCHIVE := core/analysis/tests/recordings/cases.tar.zst
# By default, the cases that the archive already holds.
REPLAY_CASES ?= $(shell tar --list --zstd --file $(REPLAY_ARCHIVE) | sed -n 's|^\./\(.*\)/stair.toml$$|\1|p')

.PHONY: replay-packages record-replays update-replay-snapshots

replay-packages:
	@make/install-packages.sh sqlite3 zstd

record-replays: demo-packages replay-packages release ## Record the replay fixtures from the range again, and their snapshots
	$(AS_ROOT) core/analysis/tests/recordings/record.sh $(STAIR) $(REPLAY_ARCHIVE) $(REPLAY_CASES)
	$(MAKE) update-replay-snapshots

update-replay-snapshots: ## Rewrite the snapshots of verdicts and goals from the replay fixtures
	INSTA_UPDATE=always cargo test --locked --package stair-analysis --package stair-planning --test replay
