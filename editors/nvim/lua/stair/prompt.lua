-- A window that shows a long question in full, which a selection list cannot.
local M = {}

---@param lines string[]
---@param verb string
---@param callback fun(yes: boolean) Called once. Leaving the window means no.
local function open_prompt(lines, verb, callback)
  local buffer = vim.api.nvim_create_buf(false, true)
  vim.api.nvim_buf_set_lines(buffer, 0, -1, false, lines)
  vim.bo[buffer].modifiable = false
  vim.bo[buffer].bufhidden = 'wipe'
  vim.bo[buffer].modeline = false
  vim.bo[buffer].filetype = 'stair-prompt'
  vim.hl.range(buffer, vim.api.nvim_create_namespace('stair'), 'Title', { 0, 0 }, { 0, -1 })

  local width = math.max(1, math.min(100, vim.o.columns - 4))
  local window = vim.api.nvim_open_win(buffer, true, {
    relative = 'editor',
    row = 1,
    col = math.floor((vim.o.columns - width - 2) / 2),
    width = width,
    height = 1,
    style = 'minimal',
    border = 'rounded',
    title = ' Stair ',
  })
  vim.wo[window].wrap = true
  vim.wo[window].linebreak = true
  vim.wo[window].breakindent = true
  local text_height, max_height = vim.api.nvim_win_text_height(window, {}).all, math.max(1, vim.o.lines - 6)
  vim.api.nvim_win_set_config(window, {
    height = math.min(text_height, max_height),
    footer = (' y %s · n Cancel%s '):format(verb, text_height > max_height and ' · scroll for more' or ''),
    footer_pos = 'right',
  })
  vim.cmd.stopinsert()

  local confirmed = false
  for _, key in ipairs({ 'y', 'n', 'q', '<Esc>' }) do
    vim.keymap.set('n', key, function()
      confirmed = key == 'y'
      vim.api.nvim_win_close(window, true)
    end, { buffer = buffer, nowait = true })
  end
  vim.api.nvim_create_autocmd('BufLeave', {
    buffer = buffer,
    once = true,
    callback = vim.schedule_wrap(function()
      pcall(vim.api.nvim_win_close, window, true)
      callback(confirmed)
    end),
  })
end

-- Scheduled, since a window cannot be opened while a file is being loaded.
M.confirm = vim.schedule_wrap(open_prompt)

return M
