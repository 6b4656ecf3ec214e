"""`gradten lsp`: the checker as a language server.

| Part | In |
|---|---|
| The protocol, and when to analyse | `server`, `scheduling` |
| The editor's texts, and positions in them | `buffers`, `documents` |
| Code that is half typed | `mending` |
| Which files an analysis reads, and whether they have changed | `files` |
| What the editor shows | `diagnostics`, `hints`, `completion`, `fixes`, `signatures` |
"""
