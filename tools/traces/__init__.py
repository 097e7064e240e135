"""Run traces as LangSmith records, kept on this machine."""
