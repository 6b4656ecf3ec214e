"""`%load_ext gradten`: each cell is checked in the kernel's process, from the live objects.

| Step | In |
|---|---|
| Hook into IPython, and refuse the cell or warn | `extension` |
| Run the checker on the cell, and word its findings | `checking` |
| Turn the live objects that the cell reaches into the checker's values | `converting` |
| Do that for functions, classes and instances | `live_code` |
| Do that for tensors, layers and loaders | `live_tensors` |
| Find the text from which a function was compiled | `definitions` |
"""
