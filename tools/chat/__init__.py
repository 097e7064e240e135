"""The one layer through which every agent talks to a chat model."""
