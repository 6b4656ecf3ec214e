site_name: gradten
site_description: A tensor library whose mistakes are found before the code runs
site_dir: build/site
# So that the built pages also link to each other when they are opened as files.
use_directory_urls: false
strict: true
validation:
  omitted_files: warn
  absolute_links: warn
  unrecognized_links: warn
  anchors: warn

# Adds the README, the API reference and the executed tutorials.
hooks: [manual/hooks.py]

theme:
  name: material
  font: false
  features: [content.code.copy, navigation.footer, navigation.sections, search.highlight]
  palette:
    - media: "(prefers-color-scheme: light)"
      scheme: default
      primary: blue grey
      toggle: {icon: material/weather-night, name: Switch to the dark theme}
    - media: "(prefers-color-scheme: dark)"
      scheme: slate
      primary: blue grey
      toggle: {icon: material/weather-sunny, name: Switch to the light theme}
extra_css: [site.css]

markdown_extensions:
  - md_in_html
  - attr_list
  - tables
  - pymdownx.highlight
  - pymdownx.superfences
  - toc: {permalink: true, toc_depth: 2}

nav:
  - Home: index.md
  - Start:
      - tour.md
      - pytorch.md
      - editors.md
      - setup.md
      - notebooks.md
      - tutorials/spirals.md
      - tutorials/attention.md
      - tutorials/patching.md
  - Guides:
      - modules.md
      - training.md
      - data.md
      - linalg.md
      - distributions.md
      - fourier.md
      - checkpoints.md
      - writes.md
      - annotate.md
      - debugging.md
      - testing.md
      - display.md
      - func.md
      - compile.md
      - cuda.md
      - distributed.md
      - models.md
      - interop.md
      - extending.md
  - Reference:
      - operations.md
      - types.md
      - errors.md
      - checker.md
      - performance.md
      # The hook fills this in, with a page for each public module.
      - API: []
      - CHANGELOG.md
      - architecture.md
      - CONTRIBUTING.md
