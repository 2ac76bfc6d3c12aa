"""The routes for patterns. Every other service is called with the user's own token."""
