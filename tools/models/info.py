"""An encoder's provenance, as results, feature files and trained models record it."""

from pydantic import BaseModel, ConfigDict


class EncoderInfo(BaseModel):
    model_config = ConfigDict(frozen=True)

    name: str
    """The preset's name, else the source."""
    source: str
    revision: str
    """The hub's commit, or `local`."""
    space: str
    """A digest of the weights: vectors compare only where this is equal."""
    input_px: int
    has_text: bool
    token_limit: int | None
    logit_scale: float | None
    knows_histology: bool

    @property
    def spec(self) -> str:
        """What `load_encoder` takes to load this encoder again."""
        is_local_preset = self.revision == "local" and self.name != self.source
        return f"{self.name}={self.source}" if is_local_preset else self.name
