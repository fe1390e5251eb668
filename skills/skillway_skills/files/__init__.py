"""Skills that list files, and read and write text files."""
