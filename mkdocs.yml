site_name: tonebench
use_directory_urls: false # so that the built site also opens from a disk
theme:
  name: readthedocs
  highlightjs: false # it would be fetched from elsewhere
hooks: [docs/hooks.py]
exclude_docs: |
  hooks.py
  __pycache__
markdown_extensions: [pymdownx.superfences] # for the examples in docstrings
validation:
  anchors: warn
  omitted_files: warn
  unrecognized_links: warn
plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          paths: [lib]
          options:
            extensions: [docs/hooks.py]
            heading_level: 3
            show_root_heading: true
            show_source: false
nav:
  - Start here: index.md
  - How to:
      - Use your own corpus: corpora.md
      - Bring your own model: own-models.md
      - Score predictions: scoring.md
      - Read other tools' files: other-tools.md
      - Predict, and make timelines: predict.md
      - Work with ratings: ratings.md
      - Hold up in noise and elsewhere: robustness.md
      - Use many corpora: many-corpora.md
      - Sweep and compare: sweeps.md
      - Draw figures: figures.md
      - Add to tonebench: extending.md
  - Benchmarks:
      - The ladder: ladder.md
      - DeepDialogue: deepdialogue.md
      - VoxEmo: voxemo.md
      - EMOVA: emova.md
      - MultiDialog: multidialog.md
  - Reference:
      - Glossary: glossary.md
      - Commands: commands.md
      - Python API: api.md
      - Systems: systems.md
      - Published checkpoints: checkpoints.md
      - Language models: language-models.md
      - Conditions: conditions.md
      - Labels: labels.md
      - Table files: tables.md
      - Audit and splits: audit.md
      - Statistics: statistics.md
      - Results: results.md
      - Performance: performance.md
      - Speed: speed.md
      - Architecture: architecture.md
