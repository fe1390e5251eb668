"""Skills that query and modify SQLite and PostgreSQL databases."""
