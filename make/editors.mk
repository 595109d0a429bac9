.PHONY: terminal-editors lint-extension lint-nvim vsix nvim-plugin test-vscode bench-lsp

# Each expands to a folder of programs, which is installed when a recipe first names it.
EDITORS = $$(make/install-editors.sh $(1))
EXTENSION := editors/vscode
NPM := npm --prefix $(EXTENSION)

TEST_PACKAGES += fonts-dejavu-core tmux

LINTS += lint-extension
BENCHMARKS += bench-lsp
DIST_TARGETS += vsix nvim-plugin
DIST_FILES += $(EXTENSION)/dist/stair.vsix $(TARGET)/stair.nvim $(TARGET)/helix-languages.toml

# Debian's Neovim is too old, and it has no Helix and no micromamba.
ifneq ($(shell command -v micromamba),)
TEST_SETUP += terminal-editors
LINTS += lint-nvim
else
TEST_FLAGS += $(warning Without micromamba Neovim and Helix are neither linted nor tested)--skip editors::terminal
endif

terminal-editors:
	@make/install-editors.sh terminal >/dev/null
	@make/install-editors.sh oldest >/dev/null

$(EXTENSION)/node_modules/.package-lock.json: $(EXTENSION)/package-lock.json
	$(NPM) ci --ignore-scripts

lint-extension: $(EXTENSION)/node_modules/.package-lock.json
	$(NPM) run --silent lint

lint-nvim:
	selene="$(call EDITORS,terminal)/bin/selene"; cd editors/nvim && "$$selene" .

vsix: $(EXTENSION)/node_modules/.package-lock.json ## Package the VS Code extension as editors/vscode/dist/stair.vsix
	$(NPM) run --silent package

nvim-plugin:
	rm -rf $(TARGET)/stair.nvim && mkdir -p $(TARGET)/stair.nvim
	cp -R $(addprefix editors/nvim/,doc lsp lua plugin) $(TARGET)/stair.nvim
	cp editors/helix/languages.toml $(TARGET)/helix-languages.toml

test-vscode: test-packages build vsix ## Work a staged incident in real VS Code, with screenshots in editors/vscode/dist
	programs="$(call EDITORS,vscode)/bin" && cd $(EXTENSION) && $(AS_ROOT) env CODE_SERVER_BIN="$$programs" STAIR=$(STAIR_DEBUG) \
		CHROMIUM="$${CHROMIUM:-$$(command -v chromium)}" npm test

bench-lsp: release ## Time the language server beside rumdl and marksman
	@peers="$(call EDITORS,peers)" && cargo bench --quiet --locked --bench lsp -- $(STAIR) "$$peers"
