"""What a failed download tells the user."""

import pytest
import time_machine

from lapcast.common.errors import LapcastError
from lapcast.sources.fetch import fetch_race, fetch_recent
from lapcast_dashboard.state.downloads import DownloadManager
from tests.sources.invented import KEY
from tests.sources.test_synthetic_downloads import archive_files, jolpica  # noqa: F401


@pytest.mark.usefixtures("jolpica")
@pytest.mark.parametrize(("today", "is_promised"), [("2025-09-04", True), ("2026-09-04", False)])
def test_only_a_recent_race_is_promised(library, today, is_promised):
    with time_machine.travel(today), pytest.raises(LapcastError, match="has no laps") as error:
        fetch_race(KEY, library)
    assert ("within two days" in str(error.value)) == is_promised


@pytest.mark.usefixtures("archive_files")
def test_stored_older_race_does_not_hide_a_failed_recent_download(internet, library, monkeypatch):
    fetch_race(KEY, library)
    monkeypatch.setattr("lapcast.sources.fetch.FALLBACK_RACE_KEY", KEY)
    internet.faults["http"] = None
    with time_machine.travel("2026-09-04"), pytest.raises(LapcastError, match="cannot be reached"):
        fetch_recent(library)


@pytest.mark.usefixtures("archive_files")
def test_failed_download_of_a_stored_race_fails_its_job(internet, library):
    internet.faults["results.json"] = 500
    downloads, errors = DownloadManager(library), []
    for _ in range(2):
        downloads.download_race(KEY)
        downloads.jobs[str(KEY)].wait(60)
        errors.append(downloads.get_error(str(KEY)))
    assert errors[0] == ""  # the laps came
    assert "Jolpica failed (HTTP 500)" in errors[1]
