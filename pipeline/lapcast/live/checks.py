"""Check connectivity to the live feed and each data source, without storing anything."""

import threading
import time
from collections.abc import Callable, Iterator
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import NamedTuple

from lapcast.common.errors import LapcastError
from lapcast.library.history import History
from lapcast.live import status
from lapcast.live.client import FeedClient, Outage
from lapcast.sources import adapters
from lapcast.sources.archive import race as open_archive
from lapcast.sources.download_errors import SIGN_IN_HINT
from lapcast.sources.fastf1 import account
from lapcast.sources.feed.protocol import SNAPSHOT_TOPIC
from lapcast.sources.fetch import FALLBACK_RACE_KEY
from lapcast.sources.jolpica.client import Client as Jolpica

FEED_TIMEOUT_SECONDS = 20.0  # for the feed's first snapshot


class CheckResult(NamedTuple):
    """The outcome of checking one service."""

    service: str
    passed: bool | None  # None if the check was skipped
    detail: str


def run_checks(url: str | None) -> Iterator[CheckResult]:
    """Yield a result for the feed at `url` (F1's by default) and for each data source."""
    client = FeedClient(url, threading.Event())
    with TemporaryDirectory() as cache_directory:
        jolpica = Jolpica(Path(cache_directory), lambda _: None, retry_on_rate_limit=False)
        yield _run_check("The live feed", lambda: _check_feed(client))
        yield _run_check("The open archive", lambda: _check_archive(open_archive, jolpica))
        yield _run_check("Jolpica", lambda: _check_jolpica(jolpica))
        if account.has_credentials_or_token():
            yield _run_check(
                "F1's archive",
                lambda: _check_archive(
                    next(adapters.iter_archive_downloaders(FALLBACK_RACE_KEY.year)), jolpica
                ),
            )
        else:
            yield CheckResult(
                "F1's archive", None, "It needs an F1 TV sign-in, and Lapcast can do without."
            )


def _run_check(service: str, check: Callable[[], str]) -> CheckResult:
    try:
        return CheckResult(service, True, check())
    except LapcastError as error:
        return CheckResult(service, False, str(error))


def _check_feed(client: FeedClient) -> str:
    deadline = time.monotonic() + FEED_TIMEOUT_SECONDS
    for batch in client:
        if isinstance(batch, Outage):
            raise LapcastError(status.describe_outage(batch))
        for message in batch:
            if message.topic == SNAPSHOT_TOPIC and "TimingData" not in message.data:
                raise LapcastError(f"It answers, but sends no timing. {SIGN_IN_HINT}")
            if message.topic == SNAPSHOT_TOPIC:
                sign_in_text = "with your sign-in" if client.signed_in else "with no account"
                return f"It sends timing {sign_in_text}."
        if time.monotonic() > deadline:
            break
    raise LapcastError("It accepted the connection, and then sent nothing.")


def _check_archive(source: adapters.Downloader, jolpica: Jolpica) -> str:
    race = source.download_race(FALLBACK_RACE_KEY, History(), jolpica)
    return f"It gave {len(race.laps):,} laps of the {FALLBACK_RACE_KEY.year} {race.name}."


def _check_jolpica(jolpica: Jolpica) -> str:
    year = FALLBACK_RACE_KEY.year
    return f"It gave {len(jolpica.fetch_races(f'{year}/races', 0))} rounds of {year}."
