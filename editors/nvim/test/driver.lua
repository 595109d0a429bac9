-- Starts a second, headless Neovim with the plugin, and sends it key input.
local M = {}

local WAIT_TIMEOUT_MS = 120000
local plugin = vim.fs.dirname(vim.fs.dirname(debug.getinfo(1, 'S').source:sub(2)))
local channel = vim.fn.jobstart(
  { vim.v.progpath, '--clean', '-n', '--embed', '--headless', '--cmd', 'set columns=160 lines=60 runtimepath^=' .. plugin },
  { rpc = true }
)

---@param code string
function M.exec_lua(code, ...)
  return vim.rpcrequest(channel, 'nvim_exec_lua', code, { ... })
end

-- Messages and lists would wait for a key, and nothing can be read from Neovim while they do.
M.exec_lua([[
  _G.messages = {}
  vim.notify = function(message) table.insert(_G.messages, message) end
  vim.ui.select = function(items, options, choose)
    local labels = vim.tbl_map(options.format_item, items)
    _G.menu = { labels = labels, choose = function(index) choose(items[index], index) end }
  end
  vim.lsp.handlers['window/showMessage'] = function(_, params) vim.notify(params.message) end
]])

---@param keys string
function M.type_keys(keys)
  vim.rpcrequest(channel, 'nvim_input', keys)
end

function M.get_text()
  return M.exec_lua([[return table.concat(vim.api.nvim_buf_get_lines(0, 0, -1, false), '\n')]])
end

---@param description string
---@param probe fun(): any
function M.wait_until(description, probe)
  local deadline = vim.uv.now() + WAIT_TIMEOUT_MS
  repeat
    local result = probe()
    if result and result ~= vim.NIL then
      return result
    end
    vim.wait(30)
  until vim.uv.now() > deadline
  local messages = vim.inspect(M.exec_lua('return _G.messages'))
  error(('timed out waiting for %s\n%s\n%s'):format(description, messages, M.get_text()))
end

---@param text string
function M.wait_for_text(text)
  M.wait_until(text, function()
    return M.get_text():find(text, 1, true)
  end)
end

--- Waits for a task's outcome message.
---@return string
function M.wait_for_outcome()
  return M.wait_until('a message', function()
    return M.exec_lua('return table.remove(_G.messages, 1)')
  end)
end

---@param label string The start of an item in the menu that is opening.
function M.select_item(label)
  local labels = M.wait_until('a menu', function()
    return M.exec_lua('return _G.menu and _G.menu.labels')
  end)
  for index, candidate in ipairs(labels) do
    if vim.startswith(candidate, label) then
      return M.exec_lua('local menu = _G.menu; _G.menu = nil; menu.choose(...)', index)
    end
  end
  error(('no %s in %s'):format(label, vim.inspect(labels)))
end

--- Waits for a prompt, presses `key`, and returns the prompt text.
---@param key string
---@return string
function M.answer_prompt(key)
  M.wait_until('a prompt', function()
    return M.exec_lua([[return vim.bo.filetype == 'stair-prompt']])
  end)
  local question = M.get_text()
  M.type_keys(key)
  return question
end

--- Runs `stair --json` with the given arguments, and decodes its output.
---@return table
function M.run_stair(...)
  local result = vim.system({ 'stair', '--json', ... }):wait()
  assert(result.code == 0, result.stderr)
  return vim.json.decode(result.stdout)
end

---@param text string
---@param expected string
function M.assert_contains(text, expected)
  assert(text:find(expected, 1, true), ('no "%s" in\n%s'):format(expected, text))
end

return M
