"""Settings for alignment."""

from pydantic import Field

from prrl.corpus.config import Columns
from prrl.io.config import Config


class AlignConfig(Config):
    na_ratio: float = Field(default=1.0, ge=0, description="NA rows per row with a relation.")
    reversed_na: bool = Field(
        default=False, description="Whether a fact's pair, reversed, may be sampled as NA."
    )
    test_share: float = Field(
        default=0.0, ge=0, lt=1, description="The fraction of entity pairs in the test file."
    )
    coreference: bool = Field(
        default=True, description="Whether to resolve short forms, pronouns and document subjects."
    )
    seed: int = 0
    columns: Columns = Field(
        default=Columns(), description="`text` and `id` apply to the texts, the others to the facts."
    )
