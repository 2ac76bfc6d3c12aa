"""Heat templates: what they will create, and how hints are added to them."""
