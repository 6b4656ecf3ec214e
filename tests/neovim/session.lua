-- Edits a file as a user would, and prints what Neovim has shown, as JSON.

local seen = {}

local function wait_for(what, condition)
  assert(vim.wait(30000, condition, 10), "gave up waiting for " .. what)
end

local function errors()
  return vim.tbl_map(function(own)
    return { own.code, vim.api.nvim_buf_get_text(0, own.lnum, own.col, own.end_lnum, own.end_col, {})[1] }
  end, vim.diagnostic.get(0))
end

local function hints()
  return vim.tbl_map(function(own)
    local at = own.inlay_hint.position
    return vim.fn.getline(at.line + 1):sub(1, at.character):match("%S+$") .. own.inlay_hint.label
  end, vim.lsp.inlay_hint.get({ bufnr = 0 }))
end

vim.cmd.edit("my model.py")
wait_for("the error", function() return #errors() > 0 end)
seen.opened = errors()
wait_for("the hints", function() return #hints() > 0 end)
seen.hints = hints()

vim.fn.search("conv(images)")
vim.lsp.buf.hover()
wait_for("the hover", function() return vim.b.lsp_floating_preview ~= nil end)
seen.hover = vim.api.nvim_buf_get_lines(vim.api.nvim_win_get_buf(vim.b.lsp_floating_preview), 0, -1, true)

vim.cmd([[silent %s/16 \* 16 \* 16/16 * 14 * 14/]])
vim.fn.append("$", { "x = gt.ones(batch=2, time=3)", 'print("😀é",\tx.sum("bacth"))' })
wait_for("the new error", function() return not vim.deep_equal(errors(), seen.opened) and #errors() > 0 end)
seen.edited = errors()

vim.fn.search("bacth")
local client = vim.lsp.get_clients({ name = "gradten" })[1]
local here = vim.lsp.util.make_position_params(0, client.offset_encoding)
local items = client:request_sync("textDocument/completion", here, 30000, 0).result
seen.completions = vim.tbl_map(function(item) return item.label end, items)

vim.lsp.buf.code_action({ apply = true })
wait_for("the fix", function() return #errors() == 0 end)
seen.fixed = vim.fn.getline("$")

vim.fn.search("def classify")
local tick = vim.b.changedtick
vim.lsp.buf.code_action({ apply = true })
wait_for("the signature", function() return vim.b.changedtick ~= tick end)
seen.signature = vim.fn.getline(vim.fn.search("def classify"))

io.stdout:write(vim.json.encode(seen))
