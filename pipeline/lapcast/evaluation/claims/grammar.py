"""Parses a sentence into clauses, each a head claim and the detail claims that follow it.

A head, such as "VER passes HAM", lists the facts that could support the clause. A detail, such as
" for P1", is a predicate on one fact. Both are registered by template, a regular expression in
which `{name}` captures a parameter.
"""

import re
from collections.abc import Callable
from typing import Any, NamedTuple, TypeVar

DRIVER_PATTERN = r"[A-Z]{3}\b"
COMPOUND_PATTERN = r"(?:(?:hyper|ultra|super)?(?:soft|hard)|medium|intermediate|wet)"
# By the last word of a parameter's name: its pattern, and the conversion of its text.
PARAMETER_TYPES: dict[str, tuple[str, Callable[[str], Any]]] = {
    "driver": (DRIVER_PATTERN, str),
    "rival": (DRIVER_PATTERN, str),
    "drivers": (
        rf"{DRIVER_PATTERN}(?:(?:, {DRIVER_PATTERN})* and {DRIVER_PATTERN}(?! [a-z]+s\b))?",
        re.compile(DRIVER_PATTERN).findall,
    ),
    "position": (r"P\d+|the lead", lambda text: 1 if text == "the lead" else int(text[1:])),
    "lap": (r"\d+", int),
    "count": (r"\d+", int),
    "seconds": (r"\d+(?:\.\d+)?", str),  # kept as text, whose decimals set the tolerance
    "compound": (COMPOUND_PATTERN, str),
    "flag": (
        r"(?i:virtual safety car|safety car|red flag|VSC)",
        lambda text: "virtual safety car" if text == "VSC" else text.lower(),
    ),
    "penalty": (r"\d+ s|drive-through|stop-go", str),
    "words": (r"(?!field \d)(?:[^()]|\([^()]*\))+", str),
}
SEPARATOR = re.compile(r"\.$|[.;:] |,? (?:and|while|but) |, ")

Check = TypeVar("Check", bound=Callable[..., Any])


class Claim(NamedTuple):
    """The `text` of a head or a detail, with the function that checks it and its `arguments`."""

    text: str
    check: Callable[..., Any]
    arguments: dict[str, Any]


class Grammar:
    """The templates of either heads or details."""

    def __init__(self) -> None:
        self._rules: list[tuple[re.Pattern[str], Callable[..., Any]]] = []

    def register(self, *templates: str) -> Callable[[Check], Check]:
        """Return a decorator that registers a check for each of `templates`."""

        def decorate(check: Check) -> Check:
            for template in templates:
                pattern = re.sub(r"{([a-z_]+)}", _format_group, template)
                pattern = re.sub(r"^[a-z]", lambda first: f"(?i:{first[0]})", pattern)
                self._rules.append((re.compile(pattern), check))
            return check

        return decorate

    def match_claim(self, text: str, offset: int) -> Claim | None:
        """Return the longest claim that begins at `offset`, if any does."""
        matches = [
            (match, check)
            for pattern, check in self._rules
            if (match := pattern.match(text, offset))
        ]
        if not matches:
            return None
        match, check = max(matches, key=lambda pair: pair[0].end())
        arguments = {
            name: PARAMETER_TYPES.get(name.split("_")[-1], ("", str))[1](value)
            for name, value in match.groupdict().items()
            if value is not None
        }
        return Claim(match[0], check, arguments)


def _format_group(placeholder: re.Match[str]) -> str:
    name = placeholder[1]
    return f"(?P<{name}>{PARAMETER_TYPES[name.split('_')[-1]][0]})"


def parse_sentence(text: str, heads: Grammar, details: Grammar) -> tuple[list[list[Claim]], str]:
    """Return the clauses of `text`, and the rest of it from the first words that match nothing."""
    clauses: list[list[Claim]] = []
    offset = 0
    while claim := heads.match_claim(text, offset):
        clauses.append([])
        while claim:
            clauses[-1].append(claim)
            offset += len(claim.text)
            claim = details.match_claim(text, offset)
        if not (separator := SEPARATOR.match(text, offset)):
            break
        offset = separator.end()
    return clauses, text[offset:]
