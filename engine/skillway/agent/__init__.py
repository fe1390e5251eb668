"""The agent: a language model chooses calls, and each one goes through the executor."""
