site_name: groundlab
theme: {name: readthedocs, highlightjs: false}
markdown_extensions: ["l2m4m:LaTeX2MathMLExtension"]
extra_css: [site.css]
validation: {omitted_files: warn, anchors: warn, unrecognized_links: warn}
nav:
  - index.md
  - Tutorial: tutorial.md
  - Guides:
      - training.md
      - aligning.md
      - sweeping.md
      - inspecting.md
      - exploring.md
      - comparing.md
      - extending.md
      - python.md
      - launching.md
      - tracking.md
      - weights.md
  - Reference:
      - Commands: reference/commands.md
      - Config fields: reference/config.md
      - spatial: reference/spatial.md
      - alignment: reference/alignment.md
      - experiments: reference/experiments.md
      - data.md
      - files.md
      - runs.md
      - environments.md
  - Models:
      - planner.md
      - open-language.md
      - routes.md
      - blocks.md
      - joint.md
      - spatial.md
      - alignment.md
  - Results:
      - results.md
      - spatial-results.md
      - alignment-results.md
      - statistics.md
      - performance.md
      - reproducing.md
  - developing.md
