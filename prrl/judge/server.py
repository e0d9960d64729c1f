"""Asks a language model on an OpenAI-compatible server."""

import os
import sqlite3
import threading
from collections import Counter
from collections.abc import Generator, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager
from hashlib import sha256
from typing import Any

import httpx2
import openai
import orjson

from prrl.judge.config import API_KEY_VARIABLE, JudgeConfig
from prrl.judge.external import AnswerFunction
from prrl.judge.prompts import build_messages, parse_choice
from prrl.judge.questions import Question
from prrl.utils.cache import get_cache_directory
from prrl.utils.errors import InputError, PrrlError

_TOP_LOGPROBS = 5
_MAX_CONSECUTIVE_FAILURES = 10
_MAX_ERROR_CHARACTERS = 300
_FATAL_STATUS_ADVICE = {
    **dict.fromkeys(range(300, 400), "Redirects are not followed; pass the final URL"),
    **dict.fromkeys((401, 403), f"Check {API_KEY_VARIABLE}"),
    404: "Check --judge, and that the URL is the base of the API, which usually ends in /v1",
}


class _BudgetExhaustedError(openai.OpenAIError):
    """The client passes on errors of its own base class without a retry."""


@contextmanager
def open_server_judge(config: JudgeConfig, usage: Counter[str]) -> Iterator[AnswerFunction]:
    """Yield a function that asks the model `config.model` at `config.url`.

    Args:
        config: The server, the limits of a request, and the budget.
        usage: Receives `calls`, `cached`, `failed`, `prompt_tokens` and `completion_tokens`.

    Raises:
        PrrlError: If the server refuses the key or the model, keeps failing, or the cache is unusable.
    """
    path = get_cache_directory() / "judge-responses.sqlite"
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        with closing(sqlite3.connect(path, timeout=60, check_same_thread=False, autocommit=True)) as cache:
            cache.execute("CREATE TABLE IF NOT EXISTS responses (request BLOB PRIMARY KEY, probability REAL)")
            judge = _ServerJudge(config, usage, cache)
            with judge.client:
                yield judge.answer_questions
    except (sqlite3.Error, FileExistsError, NotADirectoryError, PermissionError) as error:
        raise PrrlError(f"{path}: cannot use the response cache ({error}); set PRRL_CACHE_DIR") from None


class _MeteredTransport(httpx2.HTTPTransport):
    """Counts the attempts that a server may bill, timeouts included, and sends none beyond the budget."""

    def __init__(self, key: str, budget: int, usage: Counter[str]) -> None:
        super().__init__()
        self._budget, self._usage, self._lock = budget, usage, threading.Lock()
        self._headers = {"Content-Type": "application/json", "User-Agent": "prrl"}
        self._headers |= {"Authorization": f"Bearer {key}"} if key else {}

    def handle_request(self, request: httpx2.Request) -> httpx2.Response:
        # All headers are replaced, since the client takes some from OPENAI_* variables.
        framing = {"Host": request.url.netloc.decode(), "Content-Length": str(len(request.content))}
        request.headers = httpx2.Headers(framing | self._headers)
        self._add_calls(1)
        try:
            response = super().handle_request(request)
        except httpx2.ConnectError, httpx2.ConnectTimeout:
            self._add_calls(-1)
            raise
        if not response.is_success:
            self._add_calls(-1)
        return response

    def _add_calls(self, count: int) -> None:
        with self._lock:
            if self._usage["calls"] + count > self._budget:
                raise _BudgetExhaustedError
            self._usage["calls"] += count


class _ServerJudge:
    def __init__(self, config: JudgeConfig, usage: Counter[str], cache: sqlite3.Connection) -> None:
        self._config, self._usage, self._cache, self._lock = config, usage, cache, threading.Lock()
        self._key = os.environ.get(API_KEY_VARIABLE, "").strip()
        if not (self._key.isascii() and self._key.isprintable()):
            raise InputError(f"{API_KEY_VARIABLE} must be one line of ASCII characters")
        # Reasoning models reject the first options, and some servers reject only log-probabilities.
        sampling = {"temperature": 0, "max_tokens": config.max_tokens}
        self._option_sets: list[dict[str, Any]] = [
            sampling | {"logprobs": True, "top_logprobs": _TOP_LOGPROBS},
            sampling,
            {"max_completion_tokens": config.max_tokens},
        ]
        self._is_verified, self._failure_count = False, 0
        transport = _MeteredTransport(self._key, config.effective_budget, usage)
        self.client = openai.OpenAI(
            base_url=config.url,
            api_key="unused",
            timeout=config.timeout,
            max_retries=config.retries,
            http_client=httpx2.Client(trust_env=False, follow_redirects=False, transport=transport),
        )

    def answer_questions(self, questions: Sequence[Question]) -> Generator[float | None]:
        """Questions go one at a time until the server has answered one, and concurrently afterwards."""
        remaining = iter(questions)
        while not self._is_verified and (question := next(remaining, None)):
            yield self._answer_question(question)
        with ThreadPoolExecutor(self._config.concurrency) as executor:
            yield from executor.map(self._answer_question, remaining)

    def _answer_question(self, question: Question) -> float | None:
        config, messages = self._config, build_messages(question)
        key = sha256(orjson.dumps([config.url, config.model, config.max_tokens, messages])).digest()
        with self._lock:
            if cached := self._cache.execute(
                "SELECT probability FROM responses WHERE request = ?", [key]
            ).fetchone():
                self._usage["cached"] += 1
                return cached[0]
        try:
            body = self._send_messages(messages, self._option_sets)
        except _BudgetExhaustedError:
            return None
        except openai.APIError as error:
            self._record_failure(error)
            return None
        probability, tokens = _parse_completion(body)
        with self._lock:
            self._is_verified, self._failure_count = True, 0
            self._usage.update(tokens)
            if tokens:  # any other body, such as a gateway's page, may not come again
                self._cache.execute("INSERT OR REPLACE INTO responses VALUES (?, ?)", [key, probability])
        return probability

    def _send_messages(self, messages: list[dict[str, str]], option_sets: list[dict[str, Any]]) -> bytes:
        """Try `option_sets` in turn. The first that the server accepts is kept for all later requests."""
        options, *fallbacks = option_sets
        request = {"model": self._config.model, "messages": messages, **options}
        try:
            response = self.client.post("/chat/completions", body=request, cast_to=httpx2.Response)
        except openai.BadRequestError, openai.UnprocessableEntityError:
            if not fallbacks:
                raise
            return self._send_messages(messages, fallbacks)
        self._option_sets = [options]
        return response.content

    def _record_failure(self, error: openai.APIError) -> None:
        """One failure is a missing answer. Raise PrrlError if the other requests would fail too."""
        status = getattr(error, "status_code", 0)
        with self._lock:
            self._usage["failed"] += 1
            self._failure_count += 1
            is_unreachable = (
                not self._is_verified and not status and not isinstance(error, openai.APITimeoutError)
            )
            is_persistent = self._failure_count >= _MAX_CONSECUTIVE_FAILURES
        if status in _FATAL_STATUS_ADVICE or is_unreachable or is_persistent:
            cause = (
                f"status {status}, {error.body or error.message}" if status else str(error.__cause__ or error)
            )
            cause = (cause.replace(self._key, "***") if self._key else cause)[:_MAX_ERROR_CHARACTERS]
            advice = _FATAL_STATUS_ADVICE.get(status, "Check the server, then pass --resume")
            raise PrrlError(f"{self._config.url}: the judge's request failed ({cause}). {advice}") from None


def _parse_completion(body: bytes) -> tuple[float | None, dict[str, int]]:
    """Return the probability of yes and the token counts. Both are empty if `body` is no chat completion."""
    try:
        completion = orjson.loads(body)
        usage = completion.get("usage") or {}
        tokens = {name: int(usage.get(name) or 0) for name in ("prompt_tokens", "completion_tokens")}
        return parse_choice(completion["choices"][0]), tokens
    except ValueError, LookupError, TypeError, AttributeError, OverflowError:
        return None, {}
