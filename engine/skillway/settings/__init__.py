"""The project settings, variables and secrets."""
