- id: gradten
  name: gradten check
  description: Find tensor mistakes in Python files and notebooks, without running them.
  # The project's other packages are not in pre-commit's environment.
  entry: gradten check --ignore-missing-imports
  language: python
  types_or: [python, pyi, jupyter]
  # mypy must see the files together.
  require_serial: true
