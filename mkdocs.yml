# Build the manual with: pip install '.[docs]' && mkdocs build --strict
site_name: edgefas
site_description: Face anti-spoofing for the edge that says when it does not know
# The pages then also open straight from the disk.
use_directory_urls: false

# The site loads nothing from other hosts. Web fonts would, and so would `repo_url`.
theme:
  name: material
  font: false
  features: [content.code.copy, navigation.footer, navigation.sections]
  palette:
    - { media: "(prefers-color-scheme: light)", scheme: default, primary: blue grey }
    - { media: "(prefers-color-scheme: dark)", scheme: slate, primary: blue grey }

hooks: [docs/plugins/outside_files.py]
watch: [README.md, edgefas]
exclude_docs: |
  *.py
  __pycache__/
not_in_nav: /repository/
validation:
  omitted_files: warn
  unrecognized_links: warn
  anchors: warn

markdown_extensions:
  - pymdownx.highlight
  - pymdownx.superfences
  - toc: { permalink: true, toc_depth: 3 }

plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          paths: [.]
          options:
            extensions: [docs/plugins/docstring_examples.py]
            filters: ["!^_"]
            heading_level: 3
            members_order: source
            merge_init_into_class: true
            separate_signature: true
            show_root_heading: true
            show_source: false

nav:
  - Home: index.md
  - Start:
      - Installing: install.md
      - From a camera to a door: tutorial.md
  - How to:
      - Build a kiosk: kiosk.md
      - Check a selfie: selfie.md
      - Commission a camera: commissioning.md
      - Train a model of your own: own-model.md
  - Interfaces:
      - Python API: api.md
      - Tracking and verification: tracking.md
      - Streams: streams.md
      - Command line: cli.md
      - HTTP API: http.md
      - Console: console.md
      - ONNX kit: onnx-kit.md
      - Classes and functions: reference.md
  - Running it:
      - GPUs: gpu.md
      - Archives and clusters: scale.md
      - Performance: performance.md
      - Threat model: threat-model.md
  - Models:
      - Model card: model-card.md
      - Evaluation: evaluation.md
      - Calibration: calibration.md
      - Training: training.md
      - Export: export.md
      - The two papers: papers.md
  - Project:
      - Glossary: glossary.md
      - Architecture: architecture.md
      - Stored formats: formats.md
      - Contributing: repository/CONTRIBUTING.md
      - Changelog: repository/CHANGELOG.md
      - The starter's terms: repository/edgefas/models/TERMS.md
