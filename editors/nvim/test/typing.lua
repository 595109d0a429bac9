-- Usage: nvim -l typing.lua, in a workspace that has INC-1 and no stair.toml.
local nvim = dofile(vim.fs.dirname(arg[0]) .. '/driver.lua')
local NOTEBOOK = 'incidents/INC-1.md'

local function read_notebook()
  return table.concat(vim.fn.readfile(NOTEBOOK, 'b'), '\n')
end

-- The file has CRLF line ends, and is out of date when it is opened.
local stale = read_notebook():gsub('\n', '\r\n')
nvim.run_stair('feedback', 'INC-1', 'before opening')
vim.fn.writefile(vim.split(stale, '\n'), NOTEBOOK, 'b')
nvim.type_keys(':Stair list<CR>')
nvim.wait_for_text('before opening')
vim.fn.writefile(vim.split(stale, '\n'), NOTEBOOK, 'b')
nvim.type_keys(':enew<CR>:bwipeout #<CR>:edit ' .. NOTEBOOK .. '<CR>')
nvim.run_stair('feedback', 'INC-1', 'with nothing unsaved 🌙')
nvim.wait_for_text('with nothing unsaved 🌙')
nvim.wait_until('the file to be saved', function()
  return read_notebook():find('with nothing unsaved 🌙[^\n]*\r\n') and not nvim.exec_lua('return vim.bo.modified')
end)

-- What another editor has saved is not overwritten.
vim.fn.writefile({ 'saved elsewhere\r' }, NOTEBOOK, 'a')
nvim.run_stair('feedback', 'INC-1', 'after that')
nvim.wait_for_text('after that')
nvim.wait_for_text('saved elsewhere')

-- Updates arrive above the cursor while a sentence is typed.
local sentence = '🔥 侵入を確認, still typing while the timeline grows 👩‍🚒'
local updates = vim.system({ 'sh', '-c', 'for n in 1 2 3 4 5; do stair feedback INC-1 "update $n"; done' })
nvim.type_keys('Go')
for character in sentence:gmatch('[^\128-\191][\128-\191]*') do
  nvim.type_keys(character)
  vim.wait(15)
end
assert(updates:wait().code == 0, 'an update failed')
nvim.wait_for_text('update 5')
nvim.type_keys('!<Esc>')
nvim.wait_for_text('\n' .. sentence .. '!')
assert(not read_notebook():find('still typing'), 'a modified buffer was saved automatically')

-- Undo gets past Stair's edits to the typed text, and the sections then catch up.
nvim.type_keys(('u'):rep(12))
nvim.wait_until('the undo', function()
  return not nvim.get_text():find('still typing')
end)
nvim.wait_for_text('update 5')

nvim.type_keys(':Stair feedback<CR>')
nvim.wait_until('the input', function()
  return vim.startswith(nvim.exec_lua('return vim.fn.getcmdprompt()'), 'Feedback on INC-1')
end)
nvim.type_keys('web-1 must stay up<CR>')
nvim.assert_contains(nvim.wait_for_outcome(), 'web-1')

nvim.type_keys(':Stair start<CR>')
nvim.assert_contains(nvim.wait_for_outcome(), 'Next, INC-1-P1')
nvim.type_keys(':Stair approve<CR>')
nvim.answer_prompt('<C-w>w')
nvim.wait_for_text('### INC-1-P1')
nvim.type_keys(':Stair reject not now<CR>')
nvim.wait_for_outcome()
assert(#nvim.run_stair('show', 'INC-1').actions == 0, 'leaving the prompt approved')

nvim.exec_lua([[vim.cmd.checkhealth('stair')]])
nvim.wait_for_text('OK stair ')
local help = vim.fn.tempname()
vim.fn.mkdir(help)
vim.uv.fs_copyfile(vim.fs.dirname(arg[0]) .. '/../doc/stair.txt', help .. '/stair.txt')
vim.cmd.helptags(help)
nvim.assert_contains(table.concat(vim.fn.readfile(help .. '/tags'), '\n'), ':Stair\t')
