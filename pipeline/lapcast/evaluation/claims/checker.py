"""Gives each sentence a verdict."""

from functools import lru_cache
from typing import NamedTuple

from lapcast.evaluation.claims.details import DETAILS, has_lap
from lapcast.evaluation.claims.facts import CLOCK_TOLERANCE_SECONDS, Fact
from lapcast.evaluation.claims.grammar import Claim, parse_sentence
from lapcast.evaluation.claims.heads import HEADS, find_estimate
from lapcast.evaluation.claims.tables import RaceTables

SUPPORTED, CONTRADICTED, UNCHECKED, NO_DATA = "supported", "contradicted", "unchecked", "no data"


class Sentence(NamedTuple):
    """A sentence of the product, and where it is shown.

    Attributes:
        source: Such as "event" or "turning point".
        time: The timestamp from which it is shown. It may state nothing that begins later.
        driver: The driver on whose card it is shown.
        lap: For an event, the value of its `lap` column.
    """

    source: str
    text: str
    time: float
    driver: str = ""
    lap: int = 0


class Finding(NamedTuple):
    """The verdict on a sentence.

    Attributes:
        verdict: `CONTRADICTED` if any claim is, else `UNCHECKED` if any words were not parsed, else
            `NO_DATA` if the tables lack a value for any claim, else `SUPPORTED`.
        claim_count: The number of claims about the race, as opposed to the forecast.
        kind: The name of the check behind a verdict other than `SUPPORTED`.
        claim: The words behind it.
    """

    verdict: str
    claim_count: int
    kind: str = ""
    claim: str = ""


def check_sentence(tables: RaceTables, sentence: Sentence) -> Finding:
    """Check every clause of `sentence` against `tables`."""
    clauses, rest = parse_sentence(sentence.text, HEADS, DETAILS)
    findings = [_check_clause(tables, sentence, clause) for clause in clauses]
    if rest or not clauses:
        findings.append(Finding(UNCHECKED, 0, "unparsed", rest))
    order = (CONTRADICTED, UNCHECKED, NO_DATA, SUPPORTED)
    worst = min(findings, key=lambda finding: order.index(finding.verdict))
    return worst._replace(
        claim_count=sum(claim.check is not find_estimate for clause in clauses for claim in clause)
    )


def _check_clause(tables: RaceTables, sentence: Sentence, clause: list[Claim]) -> Finding:
    """Search for one fact that satisfies the head and all details of `clause`."""
    head, *details = clause
    if head.check is find_estimate:  # its details are about the card's driver, at present
        lap = tables.get_lap(sentence.driver, sentence.time)
        candidates = [Fact(sentence.driver, lap, lap, sentence.time, sentence.time)]
    else:
        candidates = [
            fact
            for fact in _list_facts(tables, head.text)
            if fact.start <= sentence.time + CLOCK_TOLERANCE_SECONDS
            and (not sentence.lap or fact.lap <= sentence.lap <= fact.last_lap)
        ]
    if not candidates:
        return Finding(CONTRADICTED, 0, head.check.__name__, head.text)
    finding = Finding(SUPPORTED, 0)
    for claim in sorted(details, key=lambda claim: claim.check is not has_lap):
        results = [claim.check(tables, fact, **claim.arguments) for fact in candidates]
        candidates = [
            fact
            for fact, result in zip(candidates, results, strict=True)
            if result is None or result
        ]
        kind = f"{head.check.__name__}/{claim.check.__name__}"
        if not candidates:
            return Finding(CONTRADICTED, 0, kind, f"{head.text} ...{claim.text}")
        if not any(results):
            finding = Finding(NO_DATA, 0, kind, claim.text)
    return finding


@lru_cache(4096)
def _list_facts(tables: RaceTables, head_text: str) -> list[Fact]:
    head = HEADS.match_claim(head_text, 0)
    return list(head.check(tables, **head.arguments)) if head else []
