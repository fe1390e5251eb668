"""Compile a YAML file into a type-checked plan."""
