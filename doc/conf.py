project = "nova-holistic"
extensions = ["oslo_config.sphinxext", "sphinx.ext.autodoc"]
exclude_patterns = ["_build"]
html_show_copyright = False
autodoc_member_order = "bysource"
