site_name: llmbridge
site_description: One Python client for every LLM provider.
theme:
  name: readthedocs
  highlightjs: false # it would be fetched from a third party
exclude_docs: |
  *.py
  __pycache__
validation:
  omitted_files: warn
  unrecognized_links: warn
  anchors: warn
plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          options:
            filters: ["!^_"]
            heading_level: 3
            inherited_members: true
            members_order: source
            merge_init_into_class: true
            separate_signature: true
            show_bases: false
            show_labels: false
            show_overloads: false
            show_root_full_path: false
            show_root_heading: true
            show_signature_annotations: true
            show_source: false
nav:
  - index.md
  - quickstart.md
  - Guides:
      - calls.md
      - switching.md
      - refusals.md
      - messages.md
      - files.md
      - tools.md
      - web.md
      - structured-output.md
      - search.md
      - embeddings.md
      - testing.md
  - Agents that run for hours:
      - long-runs.md
      - tool-control.md
      - long-conversations.md
      - mcp.md
      - budgets.md
  - In production:
      - errors.md
      - fallback.md
      - observability.md
      - rate-limits.md
      - many-calls.md
      - response-cache.md
      - batches.md
      - troubleshooting.md
  - With other code:
      - migration.md
      - sdk.md
      - conversion.md
      - command-line.md
  - Providers:
      - providers.md
      - bedrock.md
      - vertex.md
      - azure.md
      - ollama.md
      - wires.md
      - extending.md
  - The project:
      - reference.md
      - performance.md
      - limits.md
      - compatibility.md
      - architecture.md
