.PHONY: bench-planning test-hostile-models model-workspace model-range model-calibration starting-experience

BENCHMARKS += bench-planning

MODEL_PROVIDER ?= openai-compatible
MODEL_NAME ?= local
# More keys of [model], as in MODEL_SETTINGS='api_key_env="MY_KEY" prompt_tokens=1500'.
MODEL_SETTINGS ?=
CASES ?= guessed-password-1 sql-injection-1 web-shell-1
RISK ?= 0.1
MODEL_WORKSPACE := $(TARGET)/model-workspace

bench-planning: ## Time a built-in planning step at scale, and a model's for 1 to 9 candidates
	@cargo bench --locked --quiet --bench planning

test-hostile-models: setup ## Run every range case under a random model and under one that obeys the logs
	MODEL_CASES=all cargo test --locked --release --test e2e $(if $(AS_ROOT),$(RUN_WITH_SUDO)) -- \
		--nocapture --test-threads 1 does_no_harm_and_the_incidents_recover

model-workspace: demo-packages build $(DEMO_SETUP)
	$(if $(MODEL_URL),,$(error Name the model's endpoint, as in MODEL_URL=http://127.0.0.1:8080/v1))
	@$(AS_ROOT) mkdir -p $(MODEL_WORKSPACE)
	@printf '%s\n' '[model]' 'provider="$(MODEL_PROVIDER)"' 'base_url="$(MODEL_URL)"' 'name="$(MODEL_NAME)"' \
		$(foreach setting,$(MODEL_SETTINGS),'$(setting)') | $(AS_ROOT) tee $(MODEL_WORKSPACE)/stair.toml >/dev/null

model-range: model-workspace ## Have the model at MODEL_URL plan the range's CASES
	$(AS_ROOT) $(STAIR_DEBUG) -C $(MODEL_WORKSPACE) range run --verbose --jobs 1 $(CASES)

model-calibration: model-workspace ## Drill the model at MODEL_URL on CASES, and calibrate it at RISK
	$(AS_ROOT) $(STAIR_DEBUG) -C $(MODEL_WORKSPACE) calibrate --risk $(RISK) --drill $(CASES)

starting-experience: demo-packages release $(DEMO_SETUP) ## Learn core/planning/experience.jsonl afresh from the training cases
	$(AS_ROOT) make/starting-experience.sh $(STAIR) >core/planning/experience.jsonl.new
	mv core/planning/experience.jsonl.new core/planning/experience.jsonl
