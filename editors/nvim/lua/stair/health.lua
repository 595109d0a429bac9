local M = {}

function M.check()
  vim.health.start('Stair')
  local program = vim.lsp.config.stair.cmd[1]
  if vim.fn.executable(program) == 0 then
    return vim.health.error(('cannot find %s'):format(program), 'Put stair on your PATH, or see :help stair-setup')
  end
  local version = vim.system({ program, '--version' }):wait()
  if version.code ~= 0 then
    return vim.health.error(('%s does not run: %s'):format(program, version.stderr))
  end
  vim.health.ok(('%s at %s'):format(vim.trim(version.stdout), vim.fn.exepath(program)))

  local workspace = require('stair.workspace')
  local root = workspace.get_current_root()
  if workspace.is_trusted(root) then
    vim.health.ok('workspace ' .. root)
  else
    vim.health.warn(('%s is not trusted yet'):format(root), 'Run :Stair list, and answer the question')
  end
  vim.health.info(('language servers running: %d'):format(#vim.lsp.get_clients({ name = 'stair' })))
  vim.health.info('"stair doctor" checks the hosts and the model')
end

return M
