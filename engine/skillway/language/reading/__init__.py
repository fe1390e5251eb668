"""Parse YAML nodes into a plan, reporting structural errors."""
