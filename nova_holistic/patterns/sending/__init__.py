"""The client's side of a template: from the user's files to the API, and back.

Only this package opens a path or a URL that a template names. The server never does.
"""
