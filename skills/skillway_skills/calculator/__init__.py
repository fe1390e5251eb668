"""The `calculator` skill."""
