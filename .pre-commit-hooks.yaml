- id: gradten
  name: gradten check
  description: Find tensor mistakes in Python files and notebooks, without running them.
  entry: gradten check
  language: python
  types_or: [python, pyi, jupyter]
  # The checker follows calls from one file into another, so it must see the files together.
  require_serial: true
