BENCHMARKS += bench-harness test-crashes

.PHONY: bench-harness test-crashes test-kills capabilities-reference

bench-harness: demo-packages ## Time an action, a survey, and one block on 50 hosts
	cargo bench --locked --bench hosts $(if $(AS_ROOT),$(RUN_WITH_SUDO))

test-crashes: ## Crash the engine in 1,000 seeded responses
	STAIR_SEEDS=1000 cargo test --locked --release -p stair -p stair-engine --test engine crashes -- --nocapture

test-kills: demo-packages ## Kill the real binary 25 times in each of 20 staged incidents
	STAIR_KILL_SEEDS=20 cargo test --locked --test e2e $(if $(AS_ROOT),$(RUN_WITH_SUDO)) kills -- --nocapture

capabilities-reference: ## Write docs/capabilities.md from the manifests
	STAIR_WRITE_REFERENCE=1 cargo test --locked -p stair-harness --test harness the_reference
