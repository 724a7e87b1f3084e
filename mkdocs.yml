site_name: learnlab
strict: true
validation:
  omitted_files: warn
  absolute_links: warn
  unrecognized_links: warn
  anchors: warn
exclude_docs: __pycache__
theme:
  name: material
  font: false
  features: [content.code.copy, navigation.sections, search.highlight]
markdown_extensions:
  - pymdownx.highlight
  - pymdownx.superfences
  - toc: {permalink: true}
plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          options: {heading_level: 3, show_root_heading: true, show_source: false, separate_signature: true}
nav:
  - Manual:
      - index.md
      - tutorial.md
      - training.md
      - your-optimizer.md
      - your-regularizer.md
      - your-workload.md
      - comparing.md
      - scaling.md
      - language-models.md
      - lectures.md
      - your-data.md
      - extending.md
      - devices.md
      - reports.md
      - run-folders.md
      - debugging.md
      - contributing.md
      - architecture.md
  - Reference:
      - reference/config.md
      - reference/api.md
      - reference/optimizers.md
      - reference/models.md
      - reference/regularizers.md
      - reference/monitors.md
      - reference/analyses.md
      - reference/datasets.md
      - reference/data-formats.md
      - reference/text-data.md
      - reference/first-model.md
      - reference/tuning.md
      - reference/statistics.md
      - reference/suites.md
      - reference/mup.md
      - reference/gpu.md
      - reference/file-formats.md
      - reference/pairings.md
      - reference/limits.md
      - reference/speed.md
  - The lectures in detail:
      - reference/gallery.md
      - reference/corrections.md
      - reference/finite-sums.md
      - reference/sparse.md
      - reference/polynomial-networks.md
      - reference/classical-learners.md
      - reference/pac-bayes.md
      - reference/theory.md
      - reference/exercises.md
