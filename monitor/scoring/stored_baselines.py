"""A stream's baselines in the database, behind a bounded cache."""

from collections.abc import Mapping
from datetime import datetime
from functools import lru_cache

from monitor.baseline.baseline import Baseline
from monitor.domain.errors import Unavailable
from monitor.store import baselines
from monitor.store.database import Database, Transaction

MAX_LOADED = 64


class StoredBaselines:
    def __init__(self, database: Database, stream: str) -> None:
        self._database = database
        self._stream = stream
        self._cached = lru_cache(MAX_LOADED)(self._read)

    def digests(self, model: str, fingerprint: str) -> Mapping[str, str]:
        with self._database.read() as tx:
            found = baselines.catalogue(tx, self._stream, fingerprint=fingerprint)
        # Entries with the same weights and settings share a baseline, but their own comes first.
        own_last = sorted(found, key=lambda info: info.model == model)
        return {info.segment: info.digest for info in own_last}

    def load(self, digest: str) -> Baseline:
        return self._cached(digest)

    def save(
        self, model: str, fingerprint: str, segment: str, baseline: Baseline, now: datetime
    ) -> None:
        with self._database.write() as tx:
            save_baseline(tx, self._stream, model, fingerprint, segment, baseline, now)

    def _read(self, digest: str) -> Baseline:
        with self._database.read() as tx:
            data = baselines.load(tx, self._stream, digest)
        if data is None:
            raise Unavailable("the baseline in use has just been replaced")
        return Baseline.from_bytes(data)


def save_baseline(
    tx: Transaction,
    stream: str,
    model: str,
    fingerprint: str,
    segment: str,
    baseline: Baseline,
    now: datetime,
) -> None:
    data = baseline.to_bytes()
    facts = (baseline.samples, baseline.labelled, baselines.digest_of(data))
    baselines.save(
        tx, stream, baselines.BaselineInfo(model, fingerprint, segment, now, *facts), data
    )
