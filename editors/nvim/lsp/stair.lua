---@type vim.lsp.Config
return {
  cmd = { 'stair', 'lsp' },
  filetypes = { 'markdown' },
  init_options = { plugin = true },
  -- Neovim applies versioned edits, but does not declare that by itself.
  capabilities = { workspace = { workspaceEdit = { documentChanges = true } } },
  -- The server can update a section only once it has seen the latest keystroke.
  flags = { debounce_text_changes = 30 },
  handlers = require('stair.handlers'),

  root_dir = function(buffer, start)
    local workspace = require('stair.workspace')
    local root = workspace.find_notebook_root(vim.api.nvim_buf_get_name(buffer))
    if root then
      workspace.run_if_trusted(root, start)
    end
  end,

  on_attach = function(_, buffer)
    vim.lsp.inlay_hint.enable(true, { bufnr = buffer })
    -- Neovim 0.11 has no such switch, and lists the same actions in its menu.
    if vim.lsp.codelens.enable then
      vim.lsp.codelens.enable(true, { bufnr = buffer })
    end
  end,
}
