# segaudit copies this file, _toc.yml and book/ to one folder, adds the executed notebooks, and builds that.
title: segaudit
author: the segaudit project
exclude_patterns: [".*", "**/.*"]

# Where readers get segaudit, such as https://github.com/OWNER/segaudit. The install page and the lessons use it.
repository:
  url: ""

execute:
  execute_notebooks: "off"
  stderr_output: remove

parse:
  # No maths: MathJax would be loaded from the network.
  myst_enable_extensions: [colon_fence, deflist]

latex:
  use_jupyterbook_latex: false

bibtex_bibfiles: [references.bib]

sphinx:
  recursive_update: true
  config:
    # Jupyter Book's own list, less thebe, whose script names an outside address, and intersphinx.
    extensions:
      - sphinx_togglebutton
      - sphinx_copybutton
      - myst_nb
      - jupyter_book
      - sphinx_comments
      - sphinx_external_toc
      - sphinx_design
      - sphinx_book_theme
      - sphinxcontrib.bibtex
    myst_heading_anchors: 3
    nb_code_prompt_show: Code
    nb_code_prompt_hide: Hide code
    bibtex_reference_style: author_year
    bibtex_default_style: plain
    html_copy_source: false
    html_show_copyright: false
    html_use_index: false
    html_theme_options:
      navbar_persistent: []
      use_download_button: false
      use_fullscreen_button: false
