site_name: pqtr
site_dir: target/site
strict: true
theme:
  name: material
  font: false
nav:
  - index.md
  - PQTR: [distribution.md, refined.md, pqtr.md, accuracy.md, inference.md, error-rates.md, data.md, sklearn.md, method.md]
  - Tables: [formulas.md, quantile-regression.md, q-estimation.md]
  - targeted-pcr.md
  - rust.md
  - performance.md
  - reference.md
  - from-r.md
  - limits.md
  - architecture.md
markdown_extensions:
  - pymdownx.superfences
  - pymdownx.snippets:
      check_paths: true
plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          paths: [python]
          options:
            docstring_style: numpy
            docstring_options: { warnings: false }
            filters: ["!^_"]
            inherited_members: true
            separate_signature: true
            show_overloads: false
            show_root_heading: true
            show_source: false
