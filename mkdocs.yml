site_name: arraygrad
site_description: Automatic differentiation for NumPy, CuPy, JAX and any array API namespace
theme:
  name: readthedocs
  navigation_depth: 2
use_directory_urls: false # So that site/index.html works without a server.
hooks: [docs/hooks/reference.py]
exclude_docs: hooks/
markdown_extensions:
  - toc:
      permalink: true
validation:
  omitted_files: warn
  absolute_links: warn
  unrecognized_links: warn
  anchors: warn

nav:
  - Start:
      - index.md
      - getting-started.md
      - coming-from.md
      - examples.md
      - limits.md
  - Differentiating:
      - transforms.md
      - trees.md
      - jacobians.md
      - writes-and-views.md
      - derivatives.md
      - custom-rules.md
      - debugging.md
  - Your code and libraries:
      - numpy.md
      - scipy.md
      - scipy-table.md
      - linalg.md
      - special.md
      - random.md
      - frameworks.md
  - Speed and scale:
      - jit.md
      - loops.md
      - performance.md
      - memory.md
      - backends.md
      - gpu.md
      - dask.md
  - Reference:
      - reference.md
      - reference/ag.md
      - reference/array.md
      - reference/xp.md
      - reference/linalg.md
      - reference/fft.md
      - reference/special.md
      - reference/random.md
  - Development:
      - contributing.md
      - architecture.md
      - conformance.md
