"""One text file per prompt, and their loader."""
