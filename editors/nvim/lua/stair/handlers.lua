-- Handlers for the server's requests. Neovim runs each in a coroutine.

---@param start fun(answer: fun(value: any))
---@return any answer vim.NIL if there was none
local function await_callback(start)
  local thread = coroutine.running()
  vim.schedule(function()
    start(function(value)
      coroutine.resume(thread, value or vim.NIL)
    end)
  end)
  return coroutine.yield()
end

---@param buffer integer
local function matches_file(buffer)
  local readable, lines = pcall(vim.fn.readfile, vim.api.nvim_buf_get_name(buffer))
  return readable and vim.deep_equal(lines, vim.api.nvim_buf_get_lines(buffer, 0, -1, false))
end

---@type table<string, lsp.Handler>
return {
  ['stair/changed'] = function()
    vim.api.nvim_exec_autocmds('User', { pattern = 'StairChanged', modeline = false })
  end,

  ['stair/input'] = function(_, params)
    return await_callback(function(resolve)
      vim.ui.input({ prompt = params.prompt .. ': ', default = params.value }, resolve)
    end)
  end,

  ['window/showMessageRequest'] = function(err, params, context)
    local yes, no = unpack(params.actions)
    if not (no and no.title == 'Cancel') then
      return vim.lsp.handlers['window/showMessageRequest'](err, params, context)
    end
    return await_callback(function(resolve)
      require('stair.prompt').confirm(vim.split(params.message, '\n'), yes.title, function(confirmed)
        resolve(confirmed and yes)
      end)
    end)
  end,

  -- Saves an unmodified buffer after the edit. If the file changed on disk, reloads it instead.
  ['workspace/applyEdit'] = function(err, params, context)
    local document = params.edit.documentChanges[1].textDocument
    local buffer = vim.uri_to_bufnr(document.uri)
    if not vim.api.nvim_buf_is_loaded(buffer) or vim.lsp.util.buf_versions[buffer] ~= document.version then
      return { applied = false }
    end
    local tick, is_saved = vim.b[buffer].changedtick, not vim.bo[buffer].modified
    if is_saved and not matches_file(buffer) then
      vim.cmd.checktime(tostring(buffer))
      if vim.b[buffer].changedtick ~= tick then
        return { applied = false }
      end
      is_saved = false
    end
    local result = vim.lsp.handlers['workspace/applyEdit'](err, params, context)
    if is_saved and not vim.bo[buffer].readonly then
      vim.api.nvim_buf_call(buffer, function()
        vim.cmd('silent noautocmd write!')
      end)
    end
    return result
  end,
}
