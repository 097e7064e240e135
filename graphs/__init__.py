"""One job each: its LangGraph and a thin command."""
