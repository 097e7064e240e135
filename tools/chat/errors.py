"""What can go wrong between the product and a chat model."""

from tools.errors import ModelError


class ChatError(ModelError):
    """The server cannot be reached, or refuses the request."""


class ReplyError(ChatError):
    """The server answered, but the reply cannot be used. Another question may still work."""


class EmptyReplyError(ReplyError):
    """The reply holds nothing, or nothing but reasoning."""


class CutReplyError(ReplyError):
    """The reply ran into the limit on its length."""


class RefusedReplyError(ReplyError):
    """The model or a content filter declined to answer."""
