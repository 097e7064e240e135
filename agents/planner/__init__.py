"""GMATG's planning agent."""
