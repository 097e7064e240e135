"""From `PROVIDER:MODEL` to an address and a key, by each provider's usual variables."""

import os
from dataclasses import dataclass, field
from urllib.parse import urlsplit

from pydantic import Field, ValidationError
from pydantic_settings import BaseSettings, SettingsConfigDict

from tools.errors import UsageError, first_problem

_OLLAMA_PORT = 11434
_OLLAMA_CONTEXT_TOKENS = 4096


@dataclass(frozen=True)
class _Provider:
    url: str
    url_variable: str
    key_variables: tuple[str, ...]


# A provider's key goes to that provider alone.
_PROVIDERS = {
    "openai": _Provider("https://api.openai.com/v1", "OPENAI_BASE_URL", ("OPENAI_API_KEY",)),
    "gemini": _Provider(
        "https://generativelanguage.googleapis.com/v1beta/openai",
        "GEMINI_BASE_URL",
        ("GEMINI_API_KEY", "GOOGLE_API_KEY"),
    ),
    "ollama": _Provider(f"http://127.0.0.1:{_OLLAMA_PORT}/v1", "OLLAMA_HOST", ("OLLAMA_API_KEY",)),
    "vllm": _Provider("http://127.0.0.1:8000/v1", "VLLM_BASE_URL", ("VLLM_API_KEY",)),
    "llamacpp": _Provider("http://127.0.0.1:8080/v1", "LLAMACPP_BASE_URL", ("LLAMA_API_KEY",)),
}


class Limits(BaseSettings):
    model_config = SettingsConfigDict(env_prefix="PATHFINDER_LLM_", env_ignore_empty=True)

    timeout_s: float = Field(default=180, gt=0)
    retries: int = Field(default=4, ge=0)
    """After a rate limit, a timeout, a server error or a dropped connection."""
    reply_tokens: int = Field(default=8192, gt=0)
    """Generous, because a reasoning model's thinking counts against it."""
    context_tokens: int | None = Field(default=None, gt=0)


@dataclass(frozen=True)
class Endpoint:
    provider: str
    model: str
    url: str = field(repr=False)
    key: str | None = field(repr=False)
    limits: Limits

    @property
    def host(self) -> str:
        """For messages: a URL may hold a password."""
        return urlsplit(self.url).netloc.rpartition("@")[2]

    @property
    def key_variable(self) -> str:
        return _PROVIDERS[self.provider].key_variables[0]

    @property
    def url_variable(self) -> str:
        return _PROVIDERS[self.provider].url_variable

    @property
    def is_openai(self) -> bool:
        return self.url == _PROVIDERS["openai"].url


def find_endpoint(spec: str) -> Endpoint:
    name, _, model = spec.partition(":")
    name = name.lower().replace(".", "")
    if name not in _PROVIDERS or not model:
        raise UsageError(
            f"--llm takes PROVIDER:MODEL, where PROVIDER is one of {', '.join(_PROVIDERS)}; for "
            "any other OpenAI-compatible server, use openai:MODEL and set OPENAI_BASE_URL."
        )
    provider = _PROVIDERS[name]
    key = next(filter(None, (os.environ.get(v, "").strip() for v in provider.key_variables)), None)
    if key and not (key.isascii() and key.isprintable()):
        raise UsageError(f"{provider.key_variables[0]} holds characters that no key has; reset it.")
    given = os.environ.get(provider.url_variable, "").strip()
    url = _api_url(given, name) if given else provider.url
    if key is None and url == provider.url and url.startswith("https:"):
        raise UsageError(f"--llm {spec} needs a key; set {provider.key_variables[0]}.")
    return Endpoint(name, model, url, key, _limits(name))


def _api_url(given: str, name: str) -> str:
    try:
        parts = urlsplit(given if "://" in given else f"http://{given}")
        is_valid = parts.scheme in ("http", "https") and parts.hostname and parts.port != 0
    except ValueError:
        is_valid = False
    if not is_valid:
        variable = _PROVIDERS[name].url_variable
        raise UsageError(f"{variable} is not a URL; set it like http://localhost:8000/v1.")
    if name == "ollama" and "://" not in given and parts.port is None:
        parts = parts._replace(netloc=f"{parts.netloc}:{_OLLAMA_PORT}")
    return parts._replace(path=parts.path.rstrip("/") or "/v1").geturl()


def _limits(name: str) -> Limits:
    try:
        limits = Limits()
    except ValidationError as error:
        raise UsageError(
            f"A PATHFINDER_LLM_ variable is wrong ({first_problem(error)}); correct it."
        ) from None
    if name == "ollama" and limits.context_tokens is None:
        length = os.environ.get("OLLAMA_CONTEXT_LENGTH", "")
        limits.context_tokens = int(length) if length.isdecimal() else _OLLAMA_CONTEXT_TOKENS
    return limits
