# The manual as a site. `tools/dev docs` builds it, and needs no build of normc.
site_name: normc
site_description: A JIT compiler for normalisation kernels
site_dir: build-site
use_directory_urls: false # so that the links work from a folder too

theme:
  name: material
  font: false # The site loads nothing from the network.
  features: [content.code.copy, navigation.footer, navigation.sections, search.highlight]

validation:
  nav: { omitted_files: warn, not_found: warn, absolute_links: warn }
  links: { not_found: warn, anchors: warn, absolute_links: warn, unrecognized_links: warn }

hooks: [tools/devtools/changelog_page.py, tools/devtools/offline_search.py]
extra:
  # The second hook writes this. Without "iframe-worker" in its name, `offline` adds a remote script.
  polyfills: [assets/javascripts/instead-of-iframe-worker.js]
watch: [CHANGELOG.md, python/normc]

markdown_extensions:
  - pymdownx.highlight
  - pymdownx.superfences
  - toc:
      permalink: true
      # GitHub's anchors, so that one link serves both.
      slugify: !!python/object/apply:pymdownx.slugs.slugify { kwds: { case: lower } }

plugins:
  - search
  - offline
  - mkdocstrings:
      handlers:
        python:
          paths: [python]
          options:
            allow_inspection: false
            # One entry of a docstring may describe several parameters, as in `weight, bias:`.
            docstring_options: { warn_missing_types: false, warn_unknown_params: false }
            docstring_section_style: list
            filters: ["!^_"]
            heading_level: 3
            merge_init_into_class: true
            members_order: source
            separate_signature: true
            show_bases: false
            show_labels: false
            show_overloads: false
            show_root_heading: true
            show_source: false

nav:
  - Home: index.md
  - install.md
  - Guides:
      - guides/model.md
      - guides/write-a-norm.md
      - guides/triton.md
      - guides/serve.md
      - guides/ship.md
  - Reference:
      - tensor-functions.md
      - language.md
      - python.md
      - operators.md
      - fusions.md
      - patch.md
      - backend.md
      - frameworks.md
      - serving.md
      - triton.md
      - cli.md
      - c-api.md
      - ahead-of-time.md
      - amd.md
      - tuning.md
      - performance.md
      - benchmark.md
      - glossary.md
      - Python API:
          - normc: api.md
          - normc.ops: api/ops.md
          - normc.nn: api/nn.md
          - normc.serving: api/serving.md
          - normc.language: api/language.md
  - Internals:
      - architecture.md
      - internals/compiler.md
      - internals/planning.md
      - internals/derivatives.md
      - internals/schedules.md
      - internals/launching.md
      - internals/cpu.md
      - internals/storage.md
      - internals/choices.md
      - internals/extending.md
      - The dialects: dialect.md
      - testing.md
      - fuzzing.md
      - development.md
  - Changelog: changelog.md
