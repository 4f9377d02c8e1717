"""Settings, table contracts and quality rules, each declared once."""
