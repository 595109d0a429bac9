-- Usage: nvim -l incident.lua ALERT ADDRESS, in the workspace of a staged incident in which Stair asks about ADDRESS.
local nvim = dofile(vim.fs.dirname(arg[0]) .. '/driver.lua')
local alert, address = arg[1], arg[2]
local MAX_DECISIONS = 30

local function has_diagnostic(code)
  return nvim.exec_lua([[return vim.iter(vim.diagnostic.get(0)):any(function(it) return it.code == ']] .. code .. [[' end)]])
end

nvim.exec_lua('vim.api.nvim_paste(..., true, -1)', table.concat(vim.fn.readfile(alert), '\n'))
nvim.type_keys(':Stair new<CR>')
nvim.assert_contains(nvim.answer_prompt('y'), 'Trust')
nvim.assert_contains(nvim.wait_for_outcome(), 'Opened INC-1')
nvim.wait_for_text('Start the response')
nvim.wait_until('a lens', function()
  return nvim.exec_lua('return #vim.lsp.codelens.get({ bufnr = 0 }) > 0')
end)
nvim.type_keys('gra')
nvim.select_item('Start the response')

local answered, undone = false, false
for _ = 1, MAX_DECISIONS do
  print(nvim.wait_for_outcome())
  local incident = nvim.run_stair('show', 'INC-1')
  local undoable = vim.iter(incident.actions):find(function(action)
    return action.in_force and action.capability == 'block_outbound'
  end)
  if incident.status == 'recovered' then
    break
  elseif not answered and has_diagnostic('abstention') then
    nvim.type_keys(('Go<CR>%s is shared<Esc>gra'):format(address))
    nvim.select_item('Send this paragraph as feedback')
    answered = true
  elseif not undone and undoable then
    nvim.wait_for_text('**' .. undoable.id .. '**')
    nvim.type_keys(('/\\*\\*%s\\*<CR>gra'):format(undoable.id))
    nvim.select_item('Undo ' .. undoable.id)
    nvim.assert_contains(nvim.answer_prompt('y'), 'Host: ')
    nvim.assert_contains(nvim.wait_for_outcome(), 'Undone: Block')
    nvim.type_keys(':Stair replan<CR>')
    undone = true
  else
    nvim.type_keys(':Stair approve<CR>')
    nvim.assert_contains(nvim.answer_prompt('y'), 'Command:')
  end
end

assert(answered and undone, 'the incident had no abstention or no undo')
nvim.wait_for_text('**Recovered**')
nvim.wait_for_text('Break-in as')
nvim.wait_for_text('\n' .. address .. ' is shared')
nvim.type_keys('G0<C-]>')
nvim.wait_until('the log line', function()
  return nvim.exec_lua('return vim.bo.readonly or vim.fn.expand("%"):find("viewed")')
end)
nvim.assert_contains(nvim.exec_lua('return vim.api.nvim_get_current_line()'), address)
