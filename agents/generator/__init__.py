"""GMATG's generate agent."""
