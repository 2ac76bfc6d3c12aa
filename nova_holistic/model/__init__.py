"""Plain values: hosts, rules, requests and plans. No Nova, PuLP or CONF."""
