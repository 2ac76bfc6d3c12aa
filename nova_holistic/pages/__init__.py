"""Self-contained HTML pages: the audit, and plans of moves."""
