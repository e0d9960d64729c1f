"""The label model's tuned constants."""

from pydantic import Field

from prrl.io.config import Config


class LabelModelConfig(Config):
    """docs/method.md gives the formulas, and docs/benchmarks.md how the defaults were chosen."""

    gap_weight: float = Field(0.5, ge=0, description="Of the log distance between the entities.")
    dilution_weight: float = Field(5.0, ge=0, description="Of the bag signals, where large bags are noisier.")
    keep_prior: float = Field(0.75, description="The logit of a row about which the corpus says nothing.")
    text_weight: float = Field(0.45, ge=0, description="Of the corpus's score, per unit of redundancy.")
    redundancy_penalty: float = Field(0.38, ge=0, description="Times the squared redundancy.")
    judge_weight: float = Field(0.35, ge=0, description="Of the judge's logit on a row that it scored.")
    distilled_weight: float = Field(0.58, ge=0, description="Of the model that is distilled from the judge.")
    encoding_weight: float = Field(0.5, ge=0, le=1, description="Of the head on the judge's encodings.")
    level_weight: float = Field(0.5, ge=0, description="Of a relation's top logits in its threshold.")
    answer_l2_penalty: float = Field(10.0, gt=0, description="On the weights that are refitted to answers.")
