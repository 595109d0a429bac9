-- Finds Stair workspaces, and asks once whether to trust each.
local M = {}

---@param directory string
local function is_root(directory)
  return vim.uv.fs_stat(directory .. '/stair.toml') ~= nil or vim.fn.isdirectory(directory .. '/.stair') == 1
end

---@param file string
---@return string? root nil unless the file is in a workspace's notebook directory
function M.find_notebook_root(file)
  local root = file:match('^(.*)/incidents/[^/]+$')
  return root and is_root(root) and root or nil
end

--- The workspace of the current notebook, or else the one that contains the working directory.
---@return string
function M.get_current_root()
  local cwd = vim.fn.getcwd()
  local enclosing_root = vim.iter(vim.fs.parents(cwd .. '/.')):find(is_root)
  return M.find_notebook_root(vim.api.nvim_buf_get_name(0)) or enclosing_root or cwd
end

---@param root string
local function get_trust_file(root)
  return vim.fs.joinpath(vim.fn.stdpath('state'), 'stair', 'trusted', vim.fn.sha256(root))
end

--- Without a stair.toml there is no host, model or server to trust.
---@param root string
function M.is_trusted(root)
  return not vim.uv.fs_stat(root .. '/stair.toml') or vim.uv.fs_stat(get_trust_file(root)) ~= nil
end

---@param root string
---@param callback fun(root: string)
function M.run_if_trusted(root, callback)
  if M.is_trusted(root) then
    return callback(root)
  end
  local question = {
    ('Trust %s?'):format(vim.fn.strtrans(root)),
    '',
    'Its stair.toml names hosts, commands and servers that Stair will use as you.',
  }
  require('stair.prompt').confirm(question, 'Trust', function(trusted)
    if trusted then
      vim.fn.mkdir(vim.fs.dirname(get_trust_file(root)), 'p')
      vim.fn.writefile({ root }, get_trust_file(root))
      callback(root)
    end
  end)
end

return M
