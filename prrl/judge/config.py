"""Settings of the judge."""

from collections.abc import Callable
from typing import Any, Self
from urllib.parse import urlsplit

from pydantic import Field, field_serializer, field_validator, model_validator

from prrl.io.config import Config
from prrl.utils.pretrained import DEFAULT_JUDGE, MULTILINGUAL_JUDGE

API_KEY_VARIABLE = "PRRL_JUDGE_API_KEY"
AUTO_MODEL = "auto"
CONNECTION_SETTINGS = "url", "concurrency", "timeout", "retries"  # these may change when a run resumes
_ENTAILMENT_BUDGET, _MULTILINGUAL_BUDGET, _MIN_ENTAILMENT_BUDGET = 6000, 2000, 100
_GPU_BUDGET_FACTOR = 8
_CALL_BUDGET = 500


class JudgeConfig(Config):
    """An entailment model and, optionally, an external judge: a language model at `url`, or `function`."""

    enabled: bool = True
    model: str = Field(
        default=AUTO_MODEL,
        min_length=1,
        description="An entailment model's Hugging Face name or directory. With `url`, the server's model.",
    )
    budget: int = Field(
        default=_ENTAILMENT_BUDGET, ge=1, description="The most queries, or calls of an external judge."
    )
    url: str | None = Field(default=None, description="The base URL of an OpenAI-compatible server.")
    function: Callable[..., Any] | str | None = Field(
        default=None, description="Answers a Question. A stored run has only its name."
    )
    local: bool = Field(default=True, description="Whether an entailment model precedes an external judge.")
    accuracy: float = Field(default=0.9, gt=0.5, lt=1, description="Assumed of an external judge.")
    trusted: bool = Field(default=False, description="Whether its answers count even if they seem random.")
    concurrency: int = Field(default=8, ge=1, le=256, description="Simultaneous requests to the server.")
    timeout: float = Field(default=60, gt=0, description="Of one request, in seconds.")
    retries: int = Field(default=3, ge=0, description="Of a request that fails, with exponential backoff.")
    max_tokens: int = Field(default=512, ge=1, description="Of one response, reasoning included.")

    @field_validator("url")
    @classmethod
    def _check_url(cls, url: str | None) -> str | None:
        """The messages omit the URL, which may hold a secret."""
        if url is None:
            return None
        if any(character in url for character in "@?#"):
            raise ValueError(
                f"the URL is stored, so it cannot have credentials or a query; set {API_KEY_VARIABLE}"
            )
        try:
            parts = urlsplit(url)
            is_valid = parts.scheme in ("http", "https") and parts.hostname and parts.port != 0
        except ValueError:
            is_valid = False
        if not is_valid or not url.isprintable() or " " in url:
            raise ValueError("expected a base URL such as http://localhost:8000/v1")
        return url.rstrip("/").removesuffix("/chat/completions")

    @model_validator(mode="after")
    def _check_combination(self) -> Self:
        if self.url and self.function:
            raise ValueError("pass either a URL or a function as the judge")
        if self.url and self.model == AUTO_MODEL:
            raise ValueError("--judge-url needs --judge NAME, the name of the server's model")
        if not self.is_external and not self.local:
            raise ValueError(
                "without --judge-url or a function, the local model is the only judge; pass --no-judge"
            )
        if not self.is_external and self.budget < _MIN_ENTAILMENT_BUDGET:
            raise ValueError(f"an entailment model needs a budget of at least {_MIN_ENTAILMENT_BUDGET}")
        return self

    @field_serializer("function", when_used="json-unless-none")
    def _get_function_name(self, function: Callable[..., Any] | str) -> str:
        """Not its `repr`, which may show a key among the arguments of a partial function."""
        if isinstance(function, str):
            return function
        return getattr(function, "__qualname__", type(function).__qualname__)

    @property
    def is_external(self) -> bool:
        return bool(self.url or self.function)

    @property
    def effective_budget(self) -> int:
        """`budget`, whose default is lower for an external judge."""
        return _CALL_BUDGET if self.is_external and "budget" not in self.model_fields_set else self.budget

    @property
    def needs_language(self) -> bool:
        """Whether the entailment model is chosen by the corpus's language."""
        return bool(self.url) or self.model == AUTO_MODEL

    def choose_entailment_model(self, language: str | None, device: str = "cpu") -> tuple[str, int]:
        """Return the entailment model's name and budget. `language` is None unless `needs_language`."""
        default = DEFAULT_JUDGE if language == "en" else MULTILINGUAL_JUDGE
        name = self.model if language is None else default
        if "budget" in self.model_fields_set and not self.is_external:
            return name, self.budget
        budget = _MULTILINGUAL_BUDGET if name == MULTILINGUAL_JUDGE else _ENTAILMENT_BUDGET
        return name, budget * (_GPU_BUDGET_FACTOR if device == "cuda" else 1)
