"""Discovers a project's skills and workflows, resolves their names, and pins them to a run."""
