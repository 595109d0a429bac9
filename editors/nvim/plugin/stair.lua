if vim.fn.has('nvim-0.11') == 0 then
  vim.notify('The Stair plugin needs Neovim 0.11 or newer', vim.log.levels.ERROR)
  return
end

vim.lsp.enable('stair')

vim.api.nvim_create_user_command('Stair', function(invocation)
  require('stair.commands').run(invocation)
end, {
  desc = 'Work an incident with Stair',
  nargs = '*',
  range = true,
  complete = function(prefix, line)
    return require('stair.commands').complete(prefix, line)
  end,
})

-- Evidence is untrusted, so it must not set options.
vim.api.nvim_create_autocmd('BufReadPre', {
  group = vim.api.nvim_create_augroup('stair', {}),
  pattern = { '*/.stair/viewed/*', '*/incidents/INC-*.md' },
  command = 'setlocal nomodeline',
})
