"""The expressions inside `${{ }}`: Jinja syntax over JSON data, where undefined is an error."""
