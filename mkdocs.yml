site_name: fastbayes
site_description: Naive Bayes, Gaussian mixtures and k-means with scikit-learn's API

theme:
  name: mkdocs
  highlightjs: false  # the theme would fetch it from another site
  navigation_depth: 3

nav:
  - Home: index.md
  - Start:
      - Install: install.md
      - Tutorial: tutorial.md
      - Coming from scikit-learn: from-scikit-learn.md
  - Tasks:
      - Tables: tables.md
      - Scorecards: scorecards.md
      - Text: text.md
      - Few labels: semi-supervised.md
      - Mixtures: mixtures.md
      - Inference: inference.md
      - Clustering: clustering.md
      - Quantisers: quantisers.md
      - Anomalies: anomalies.md
      - Boosting: boosting.md
      - Hypotheses: hypotheses.md
      - Gallery: plots.md
  - In production:
      - Threads: threads.md
      - Saving: saving.md
      - Export: export.md
      - Scale: scale.md
  - Reference:
      - API: api.md
      - Limits: limits.md
      - Benchmarks: benchmarks.md
      - Architecture: architecture.md

validation:
  omitted_files: warn
  anchors: warn

plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          paths: [src]
          options:
            allow_inspection: false  # importing a kernel for a wider instruction set would crash
            docstring_style: numpy
            extensions: [tools/estimator_signatures.py]
            inherited_members: true
            filters: ["!^_"]
            heading_level: 3
            merge_init_into_class: true
            show_bases: false
            show_root_heading: true
            show_source: false
