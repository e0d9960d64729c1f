"""The parser of rule files. Errors name the line and column."""

import json
import math
import re
from dataclasses import replace
from functools import cache
from typing import Any

from lark import Lark, Token, Transformer, UnexpectedCharacters, UnexpectedInput, v_args

from prrl.content.config import FrameConfig
from prrl.content.frames.values import format_value, parse_date, parse_number
from prrl.content.rules import conditions as c
from prrl.content.rules.patterns import Glob, PathPattern, format_key_path, has_wildcard
from prrl.content.rules.rule_set import FORMAT_VERSION, Block, Rule, RuleSet, Weight
from prrl.io.files import FilePath, read_text
from prrl.utils.errors import InputError

MAX_DEPTH = 50
MAX_CHARACTERS = 20_000_000

_STRING = r'"(?:[^"\\\n]|\\["\\\/bfnrt]|\\u[0-9a-fA-F]{4})*"'
_KEY = rf"(?:[\w@$^*-]+|{_STRING})"
_GRAMMAR = rf"""
    start: (format | setting | notation | block | otherwise | weight)*
    format: "FORMAT" NUMBER
    setting: "SET" NAME "=" (STRING | NUMBER)
    notation: "READ" PATH "WITH" NAME "=" STRING
    paths: PATH ("," PATH)*
    block: "FOR" paths rule*
    otherwise: OTHERWISE rule*
    rule: (SELECT | SKIP) disjunction ["[" "support" NUMBER "," "precision" NUMBER "]"]
    weight: "WEIGH" paths "BY" NUMBER "IF" disjunction

    ?disjunction: conjunction ("OR" conjunction)*
    ?conjunction: test ("AND" test)*
    ?test: "TRUE" ("(" ")")? -> true
         | "FALSE" ("(" ")")? -> false
         | "NOT" test -> negation
         | "IN" "(" (STRING | NUMBER) ("," (STRING | NUMBER))* ")" -> membership
         | "CONTAINS" "(" STRING ("," STRING)* ")" -> containment
         | VALUE OPERATOR (DATE | NUMBER STRING?) -> comparison
         | (LARGEST | SMALLEST) ["(" NUMBER ")"] -> extreme
         | (COUNT | POSITION | FROM_END) OPERATOR NUMBER -> comparison
         | "TRAVERSE" "(" ROUTE "," disjunction ")" -> traverse
         | "(" disjunction ")"

    SELECT: "SELECT"
    SKIP: "SKIP"
    OTHERWISE: "OTHERWISE"
    VALUE: "VALUE"
    COUNT: "COUNT"
    POSITION: "POSITION"
    FROM_END: "FROM_END"
    LARGEST: "LARGEST"
    SMALLEST: "SMALLEST"
    OPERATOR: /<=|>=|<|>|=/
    NAME: /[a-z_]+/
    STRING: /{_STRING}/
    DATE.2: /[0-9]{{4}}-[0-9][0-9]-[0-9][0-9]/
    NUMBER: /-?[0-9]{{1,32}}(\.[0-9]+)?([eE][-+]?[0-9]{{1,3}})?/
    PATH: /{_KEY}(?:\/{_KEY})*/
    ROUTE: /(?:\.\.(?:\/\.\.)*|{_KEY})(?:\/{_KEY})*/
    %ignore /\s+|#[^\n]*/
"""

_TERMINAL_NAMES = {
    "STRING": "a value in double quotes",
    "NUMBER": "a number",
    "DATE": "a date such as 1950-11-28",
    "OPERATOR": "one of < <= = >= >",
    "PATH": "a path such as name/last",
    "ROUTE": "a path such as ../type",
    "NAME": "a setting's name",
}


def read_rules(path: FilePath) -> RuleSet:
    try:
        return parse_rules(read_text(path))
    except InputError as error:
        raise InputError(error.cause, path, error.record) from None


def parse_rules(text: str) -> RuleSet:
    """Parse the text of a rule file, or raise `InputError` with the line and column.

    >>> rule_set = parse_rules('FOR name/last SELECT TRUE()')
    >>> print(*rule_set.rules["name", "last"])
    SELECT TRUE
    """
    if len(text) > MAX_CHARACTERS:
        raise InputError(f"a rule file may hold at most {MAX_CHARACTERS:,} characters")
    try:
        rule_set: Any = _build_parser().parse(text)
    except UnexpectedInput as error:
        raise _describe_syntax_error(error, text) from None
    if not rule_set.blocks and not rule_set.otherwise:
        raise InputError("there are no rules; start one with FOR and a path")
    return rule_set


@cache
def _build_parser() -> Lark:
    return Lark(_GRAMMAR, parser="lalr", transformer=_RuleSetBuilder())


def _describe_syntax_error(error: Any, text: str) -> InputError:
    at_end = not isinstance(error, UnexpectedCharacters) and error.token.type == "$END"
    rest = text[error.pos_in_stream or 0 :][:30].split() or [""]
    found = "unexpected end of file" if at_end else f"did not expect {rest[0]!r}"
    # The parser's `expected` set covers all LALR-merged states; `accepts` is exact for this one.
    names = error.interactive_parser.accepts() if error.interactive_parser else error.allowed
    expected = sorted(
        _TERMINAL_NAMES.get(n) or _build_parser().get_terminal(n).pattern.value for n in names - {"$END"}
    )
    return InputError(
        f"{found}; expected {' or '.join(expected)}", None, f"line {error.line}, column {error.column}"
    )


def _build_error(token: Token, cause: str) -> InputError:
    return InputError(cause, None, f"line {token.line}, column {token.column}")


def _parse_bounded(
    token: Token, name: str = "a number", low: float = -math.inf, high: float = math.inf
) -> float:
    if not (low <= float(token) <= high and math.isfinite(float(token))):
        raise _build_error(token, f"{name} must lie between {low:g} and {high:g}")
    return float(token)


def _parse_literal(token: str) -> str:
    return json.loads(token, strict=False) if token.startswith('"') else str(token)


def _parse_route(token: Token) -> tuple[int, PathPattern]:
    steps = re.findall(rf"\.\.|{_KEY}", token)
    up = steps.count("..")
    return up, tuple(Glob(key) if "*" in key and key[0] != '"' else _parse_literal(key) for key in steps[up:])


def _parse_setting(name: Token, value: Token, config: FrameConfig) -> FrameConfig:
    try:
        return FrameConfig.load(config, **{str(name): _parse_literal(value)})
    except (InputError, TypeError) as error:
        raise _build_error(name, str(error)) from None


def _uses_format_2(entry: Block | Weight) -> bool:
    conditions = [rule.condition for rule in entry.rules] if isinstance(entry, Block) else [entry.condition]
    for part in (part for condition in conditions for part in c.walk_condition(condition)):
        match part:
            case c.Contains() | c.Compare("largest" | "smallest"):
                return True
            case c.Compare(unit=unit) if unit:
                return True
            case c.Traverse(down=down) if has_wildcard(down):
                return True
    return len(entry.paths) > 1 or any(map(has_wildcard, entry.paths))


def _upgrade_learned(condition: c.Condition) -> c.Condition:
    """Format 1 was learned from values rewritten as numbers, so its learned "2.5" also stands for "2.50"."""
    match condition:
        case c.In(values, numbers):
            numeric = [text for text in values if format_value(parse_number(text)) == text != ""]
            return c.In(
                tuple(text for text in values if text not in numeric), (*numbers, *map(float, numeric))
            )
        case c.Traverse(condition=inner) | c.Not(inner):
            return replace(condition, condition=_upgrade_learned(inner))
        case c.And(parts) | c.Or(parts):
            return replace(condition, parts=tuple(map(_upgrade_learned, parts)))
    return condition


def _check_depth(token: Token, condition: c.Condition) -> c.Condition:
    level = [condition]
    for _ in range(MAX_DEPTH):
        parts = [part for node in level if isinstance(node, (c.And, c.Or)) for part in node.parts]
        level = parts + [node.condition for node in level if isinstance(node, (c.Not, c.Traverse))]
        if not level:
            return condition
    raise _build_error(token, f"this condition is nested more than {MAX_DEPTH} levels deep")


@v_args(inline=True)
class _RuleSetBuilder(Transformer):
    """Each method builds the node for the grammar rule of the same name."""

    def start(self, *entries: tuple[str, Token, Any]) -> RuleSet:
        rule_set, named = RuleSet(), set()
        is_format_1 = any(kind == "format" and token == "1" for kind, token, _ in entries)
        for kind, token, content in entries:
            if is_format_1 and (
                kind == "notation" or (isinstance(content, Block | Weight) and _uses_format_2(content))
            ):
                raise _build_error(token, "this syntax needs FORMAT 2; change the FORMAT line")
            if is_format_1 and isinstance(content, Block):
                content.rules = [
                    rule
                    if rule.support is None
                    else replace(rule, condition=_upgrade_learned(rule.condition))
                    for rule in content.rules
                ]
            if kind == "setting":
                rule_set.frames = _parse_setting(token, content, rule_set.frames)
            elif kind == "notation":
                rule_set.notation.setdefault(content[0], {}).update(content[1])
            elif kind == "block":
                for path in content.paths:
                    if path in named:
                        raise _build_error(
                            token, f"{format_key_path(path)} already has a FOR block; merge the two"
                        )
                    named.add(path)
                rule_set.blocks.append(content)
            elif kind == "otherwise":
                rule_set.otherwise += content.rules
            elif kind == "weight":
                condition = _upgrade_learned(content.condition) if is_format_1 else content.condition
                rule_set.weights.append(replace(content, condition=condition))
        return rule_set

    def format(self, version: Token) -> tuple:
        if version not in map(str, range(1, FORMAT_VERSION + 1)):
            raise _build_error(version, f"format version {version} is unknown to this prrl; upgrade prrl")
        return "format", version, None

    def setting(self, name: Token, value: Token) -> tuple:
        return "setting", name, value

    def notation(self, path: Token, name: Token, value: Token) -> tuple:
        if name not in ("day_first", "decimal_mark") or has_wildcard(keys := _parse_route(path)[1]):
            raise _build_error(path, "READ takes a path without wildcards, and day_first or decimal_mark")
        return (
            "notation",
            path,
            (keys, {str(name): getattr(_parse_setting(name, value, FrameConfig()), name)}),
        )

    def paths(self, *tokens: Token) -> tuple[Token, ...]:
        return tokens

    def block(self, paths: tuple[Token, ...], *rules: Rule) -> tuple:
        return (
            "block",
            paths[0],
            Block(tuple(_parse_route(path)[1] for path in paths), [*rules], paths[0].line),
        )

    def otherwise(self, word: Token, *rules: Rule) -> tuple:
        return "otherwise", word, Block((), [*rules])

    def weight(self, paths: tuple[Token, ...], factor: Token, condition: c.Condition) -> tuple:
        patterns = () if paths == ("*",) else tuple(_parse_route(path)[1] for path in paths)
        number = _parse_bounded(factor, "a weight", 1e-6, 1e6)
        return "weight", paths[0], Weight(patterns, number, _check_depth(factor, condition), factor.line)

    def rule(self, verb: Token, condition: c.Condition, support: Token | None, precision: Token) -> Rule:
        rule = Rule(verb == "SELECT", _check_depth(verb, condition), line=verb.line)
        if support is None:
            return rule
        count = int(_parse_bounded(support, "support", 0))
        return replace(rule, support=count, precision=_parse_bounded(precision, "precision", 0, 1))

    def disjunction(self, *parts: c.Condition) -> c.Condition:
        return c.Or(parts)

    def conjunction(self, *parts: c.Condition) -> c.Condition:
        return c.And(parts)

    def true(self) -> c.Condition:
        return c.TRUE

    def false(self) -> c.Condition:
        return c.FALSE

    def negation(self, condition: c.Condition) -> c.Condition:
        return c.Not(condition)

    def membership(self, *literals: Token) -> c.Condition:
        # An integer with leading zeros, or too long for a float, is an identifier.
        texts = [v for v in literals if v.type == "STRING" or re.fullmatch(r"0\d+|\d{16,}", v)]
        return c.In(
            tuple(map(_parse_literal, texts)), tuple(_parse_bounded(v) for v in literals if v not in texts)
        )

    def containment(self, *substrings: Token) -> c.Condition:
        return c.Contains(tuple(map(_parse_literal, substrings)))

    def extreme(self, name: Token, count: Token | None) -> c.Condition:
        quantity: Any = name.lower()
        return c.Compare(quantity, "<=", 1 if count is None else int(_parse_bounded(count, "the count", 1)))

    def comparison(self, name: Token, operator: Token, bound: Token, unit: str = '""') -> c.Condition:
        if bound.type != "DATE":
            quantity: Any = "number" if name == "VALUE" else name.lower()
            return c.Compare(quantity, str(operator), _parse_bounded(bound), _parse_literal(unit))
        if math.isnan(parse_date(bound)):
            raise _build_error(bound, f"{bound} is not a date in the form YYYY-MM-DD")
        return c.Compare("date", str(operator), parse_date(bound))

    def traverse(self, route: Token, condition: c.Condition) -> c.Condition:
        return c.Traverse(*_parse_route(route), condition)
