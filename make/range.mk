RANGE_PACKAGES := mmdebstrap debian-archive-keyring iproute2 openssh-client
DEMO_PACKAGES += $(RANGE_PACKAGES)
TEST_PACKAGES += $(RANGE_PACKAGES)
BENCHMARKS += bench-range

.PHONY: test-incidents test-cases bench-range bench-range-compare

test-incidents: demo-packages release ## Recover the three basic incidents on ten seeds each
	$(AS_ROOT) $(STAIR) range run guessed-password-1 sql-injection-1 web-shell-1 --seeds 10

test-cases: demo-packages release ## Show that every case's checks can both pass and fail
	$(AS_ROOT) $(STAIR) range verify

bench-range: demo-packages release ## Score Stair on all cases
	$(AS_ROOT) $(STAIR) range bench --split train
	$(AS_ROOT) $(STAIR) range bench --split test

bench-range-compare: demo-packages release ## Score Stair, its variants and the baselines on the test cases
	$(AS_ROOT) $(STAIR) range bench --split test --compare --chart docs/range.svg
