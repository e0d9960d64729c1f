"""Configuration of content selection."""

from typing import Literal

from pydantic import Field

from prrl.io.config import Config


class FrameConfig(Config):
    """How records are parsed into frames. A rule file stores these settings for `select`."""

    id_field: str = "id"
    text_field: str = "text"
    unit: str | None = Field(default=None, pattern=r"^(/[^/]+)+$")
    """A JSON Pointer, with `*` for any key or position, to the records to select in place of leaves."""
    day_first: bool | None = None
    """Whether 01/02/1950 is 1 February, on every path. By default, learning infers it for each path."""
    decimal_mark: Literal[".", ","] | None = None
    """The decimal mark of 12.000 or 12,000, on every path. By default, learning infers it for each path."""
    serial_dates: bool | None = None
    """Whether 18595, under a key such as "date" or "born", is the spreadsheet serial for 1950-11-28."""
    entity_type: str | None = None
    """In RDF, the type of the resources that are frames."""
    rdf_depth: int = Field(default=4, ge=1, le=16)
    """In RDF, the maximum number of edges between an entity and a fact of its frame."""
    rdf_max_edges: int = Field(default=200, ge=1)
    """In RDF, a linked resource with more edges than this is a hub, and appears only as its IRI."""


class LabellingConfig(Config):
    min_word_share: float = Field(default=0.3, gt=0, le=1)
    """The minimum fraction of a value's words, weighted by rarity, that counts as a mention."""
    max_rounds: int = Field(default=5, ge=0)
    """The maximum number of rounds of the statistical pipeline. With 0, only exact match is used."""
    significance: float = Field(default=0.01, gt=0, lt=1)
    """The family-wise error rate of the t-tests of one round."""
    min_cluster: int = Field(default=5, ge=2)
    """The minimum number of frames with a value for that value to be tested."""
    disambiguate: bool = True


class SearchConfig(Config):
    alpha: float = Field(default=1.0, gt=0)
    """The α of F_α: above 1 favours recall, below 1 precision."""
    saturation: float = Field(default=0.99, gt=0.5, lt=1)
    """The s of the MDL term."""
    islands: int = Field(default=4, ge=1)
    population: int = Field(default=24, ge=4)
    """The population size for each path on each island."""
    generations: int = Field(default=60, ge=0)
    """With 0, each path's rule is the greedy one that seeds the genetic search."""
    migration_interval: int = Field(default=5, ge=1)
    migrants: int = Field(default=2, ge=0)
    patience: int = Field(default=2, ge=1)
    """The number of migration intervals without improvement after which a path's search stops."""
    crossover: float = Field(default=0.3, ge=0, le=1)
    """The fraction of offspring produced by crossover; the rest are produced by mutation."""
    max_predicates: int = Field(default=12, ge=1)
    candidates: int = Field(default=64, ge=1)
    """The maximum number of candidate conditions for one path."""
    max_frames: int = Field(default=20_000, ge=1)
    """The maximum number of frames searched for conditions. Support and precision are counted on all."""
    pooled: bool = True
    """Score a path's rule by its gain in F_α over all paths. The paper scores each path alone."""
    test_cost: float = Field(default=0.0003, ge=0)
    """The fitness penalty for each value or bound that a rule tests. The paper has none."""
    line_cost: float = Field(default=0.0001, gt=0)
    """The gain in F_α over all paths that each line of the rule file must bring."""
    max_lines: int = Field(default=60, ge=20)
    """`line_cost` rises until the file has at most this many lines, apart from weights learned from gold."""
    max_weights: int = Field(default=500, ge=0)
    """The maximum number of ranking weights that are learned from gold. With 0 there are no WEIGH lines."""
    validation: float = Field(default=0.25, ge=0, lt=1)
    """The fraction of the training frames that the search does not see, and that must confirm each rule."""


class ContentConfig(Config):
    seed: int = Field(default=0, ge=0)
    holdout: float = Field(default=0.2, ge=0, lt=1)
    """The fraction of frames, at most 10,000, held out for the report's table. With 0 there is no table."""
    frames: FrameConfig = FrameConfig()
    labelling: LabellingConfig = LabellingConfig()
    search: SearchConfig = SearchConfig()
