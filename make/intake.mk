.PHONY: check-samples fuzz-intake bench-intake

PEERS := $(TARGET)/peers
FUZZ_CASES := 50000

TEST_PACKAGES += jq time
BENCHMARKS += bench-intake

check-samples: build ## Open each file that SAMPLES/expected.json lists, and count the names that became nodes
	@core/intake/scripts/check-samples.sh $(STAIR_DEBUG) "$(or $(SAMPLES),$(error give the folder as SAMPLES=PATH))"

fuzz-intake: ## Feed the parsers FUZZ_CASES damaged inputs from a new seed
	seed=$$(date +%s); echo "seed $$seed"; PROPTEST_RNG_SEED=$$seed PROPTEST_CASES=$(FUZZ_CASES) \
		cargo test --locked -p stair-intake properties

# Unpacked and not installed, since both packages would start a daemon.
$(PEERS)/usr/bin/fail2ban-regex:
	mkdir -p $(PEERS)
	cd $(PEERS) && apt-get download fail2ban && { apt-get download crowdsec || true; }
	cd $(PEERS) && for package in *.deb; do dpkg --extract "$$package" .; done

bench-intake: release $(PEERS)/usr/bin/fail2ban-regex ## Time stair open beside fail2ban-regex, jq and CrowdSec
	@core/intake/scripts/bench.sh $(STAIR) $(PEERS)
