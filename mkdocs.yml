site_name: prrl
site_description: Learn from a knowledge base paired with text
strict: true
use_directory_urls: false  # the pages also work from the file system

theme:
  name: readthedocs
  highlightjs: false  # it would be loaded from a CDN

validation:
  omitted_files: warn
  anchors: warn

markdown_extensions:
  - pymdownx.superfences
  - toc: {permalink: true}

hooks:
  - scripts/mkdocs_hooks.py

plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          options:
            show_root_heading: true
            show_source: false
            separate_signature: true
            heading_level: 3

nav:
  - index.md
  - tutorial.md
  - Relations: [formats.md, align.md, cleaning.md, judges.md, null-rows.md, audit.md, extraction.md, predict.md, method.md]
  - Content selection: [content.md, content-rules.md, content-method.md]
  - Running: [outputs.md, tuning.md, rllib.md, clusters.md]
  - Reference: [cli.md, api.md, benchmarks.md, architecture.md]
