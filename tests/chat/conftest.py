from tests.chat.fixtures import serve  # noqa: F401
