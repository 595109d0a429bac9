-- :Stair. The server lists the available actions; this module only selects one.
local workspace = require('stair.workspace')

local M = {}

local STARTUP_TIMEOUT_MS = 10000
local SUBCOMMANDS = {
  'accept', 'add', 'amend', 'answer', 'approve', 'byHand', 'cancel', 'choose', 'close', 'done', 'extend', 'falseAlarm',
  'feedback', 'list', 'mark', 'new', 'pause', 'propose', 'reject', 'replan', 'resume', 'start', 'undo',
}

---@param message string
local function show_warning(message)
  vim.notify('Stair: ' .. message, vim.log.levels.WARN)
end

---@param callback fun(client: vim.lsp.Client)
local function with_client(callback)
  workspace.run_if_trusted(workspace.get_current_root(), function(root)
    local id = vim.lsp.start(vim.tbl_extend('force', vim.lsp.config.stair, { root_dir = root }), { attach = false })
    local client = id and vim.lsp.get_client_by_id(id)
    local function is_ready()
      return client.initialized
    end
    if client and vim.wait(STARTUP_TIMEOUT_MS, is_ready) then
      callback(client)
    else
      show_warning('the language server did not start. See :checkhealth stair')
    end
  end)
end

--- Requests `query.method`, and passes the selected item to `callback`. A single item needs no prompt.
---@param client vim.lsp.Client
---@param query { method: string, params: table, empty_message: string, always_ask: boolean?, filter: (fun(items: table[]): table[]), label: fun(item: table): string }
---@param callback fun(item: table)
local function select_item(client, query, callback)
  client:request(query.method, query.params, function(err, result)
    local items = err and {} or query.filter(result)
    if #items == 0 then
      return show_warning(err and err.message or query.empty_message)
    elseif #items == 1 and not query.always_ask then
      return callback(items[1])
    end
    vim.ui.select(items, { prompt = 'Stair', format_item = query.label }, function(item)
      return item and callback(item)
    end)
  end)
end

---@param client vim.lsp.Client
---@param name string
---@param argument table
local function execute_command(client, name, argument)
  client:exec_cmd({ title = name, command = 'stair.' .. name, arguments = { argument } })
end

---@param client vim.lsp.Client
---@param name string
---@param argument table
local function execute_on_incident(client, name, argument)
  local file = vim.api.nvim_buf_get_name(0)
  select_item(client, {
    method = 'stair/incidents',
    params = vim.empty_dict(),
    empty_message = 'there is no incident yet. :Stair new opens one from this buffer',
    filter = function(incidents)
      local current = vim.iter(incidents):find(function(incident)
        return name == 'add' and incident.notebook == file
      end)
      return current and { current } or incidents
    end,
    label = function(incident)
      return ('%-8s %-11s %s'):format(incident.id, incident.status, incident.title)
    end,
  }, function(incident)
    local target = { workspace = incident.workspace, incident = incident.id }
    execute_command(client, name, vim.tbl_extend('error', argument, target))
  end)
end

---@param client vim.lsp.Client
---@param name string?
---@param text string
---@param location table
local function execute_available_action(client, name, text, location)
  select_item(client, {
    method = 'stair/commands',
    params = location,
    empty_message = name and ('"%s" is not possible here now'):format(name) or 'this buffer is not a notebook',
    always_ask = not name,
    filter = function(actions)
      local matching = vim.tbl_filter(function(action)
        return not name or action.command == 'stair.' .. name
      end, actions)
      -- If `text` is given, actions that differ only in their text source are equivalent.
      return text ~= '' and name ~= 'amend' and { matching[1] } or matching
    end,
    label = function(action)
      return action.title
    end,
  }, function(action)
    action.arguments[1].text = text ~= '' and text or action.arguments[1].text
    client:exec_cmd(action)
  end)
end

---@param invocation vim.api.keyset.create_user_command.command_args
function M.run(invocation)
  local name, text = invocation.fargs[1], invocation.args:match('^%S*%s*(.*)$')
  if name and not vim.list_contains(SUBCOMMANDS, name) then
    return show_warning(('there is no subcommand "%s". See :help :Stair'):format(name))
  elseif text ~= '' and not vim.list_contains({ 'amend', 'falseAlarm', 'feedback', 'reject' }, name) then
    return show_warning(('"%s" takes no text'):format(name))
  end
  local has_range = invocation.range > 0
  local first, last = has_range and invocation.line1 - 1 or 0, has_range and invocation.line2 or -1
  local pasted = table.concat(vim.api.nvim_buf_get_lines(0, first, last, false), '\n') .. '\n'
  local location = { uri = vim.uri_from_bufnr(0), range = vim.lsp.util.make_range_params(0, 'utf-16').range }
  if has_range then
    location.range = { start = { line = first, character = 0 }, ['end'] = { line = last, character = 0 } }
  end
  local takes_buffer = has_range or not workspace.find_notebook_root(vim.api.nvim_buf_get_name(0))

  with_client(function(client)
    if name == 'list' then
      execute_on_incident(client, 'show', {})
    elseif name == 'cancel' then
      for token in pairs(client.progress.pending) do
        client:notify('window/workDoneProgress/cancel', { token = token })
      end
    elseif name == 'new' and takes_buffer then
      execute_command(client, 'new', { workspace = client.root_dir, pasted = pasted })
    elseif name == 'add' and takes_buffer then
      execute_on_incident(client, 'add', { pasted = pasted })
    else
      execute_available_action(client, name, text, location)
    end
  end)
end

---@param prefix string
---@param line string
---@return string[]
function M.complete(prefix, line)
  return vim.tbl_filter(function(name)
    return line:match('Stair%s+%S*$') and vim.startswith(name, prefix)
  end, SUBCOMMANDS)
end

return M
