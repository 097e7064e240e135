"""The page's requests, a module for each of its parts."""
