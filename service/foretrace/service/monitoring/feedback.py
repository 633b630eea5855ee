"""Computes and stores the accuracy metrics of finished cases. No case content is stored."""

import asyncio
import hashlib
from collections.abc import Mapping, Sequence

import numpy as np
import sqlalchemy as sa

from foretrace.bundle.manifest import Bundle
from foretrace.database.connection import build_upsert
from foretrace.database.tables import feedback
from foretrace.evaluation import scoring
from foretrace.inference.batch import PrefixBatch
from foretrace.inference.engine import Engine
from foretrace.service.batching import Batcher
from foretrace.service.monitoring.drift import DURATION_KEY, WINDOW_CASE_COUNT, LiveMetrics, detect_drift


def compute_case_digest(case: PrefixBatch) -> str:
    """Return the deduplication key: the SHA-256 of the case id and start time, or of all events if there is no id."""
    (case_id,), times = case.case_ids, case.cases.times.tolist()
    return hashlib.sha256(
        repr((case_id, times[0]) if case_id else (case.cases.tokens.tolist(), times)).encode()
    ).hexdigest()


async def score_cases(batcher: Batcher, engine: Engine, cases: Sequence[PrefixBatch]) -> dict[str, dict[str, float]]:
    """Return the metrics of each distinct finished case, averaged over its prefixes and keyed by case digest."""
    cases_by_digest = await asyncio.to_thread(lambda: {compute_case_digest(case): case for case in cases})
    if not cases_by_digest:
        return {}
    batch = await asyncio.to_thread(
        lambda: scoring.select_prefixes(PrefixBatch.concatenate_batches(list(cases_by_digest.values())).cases)
    )

    def score_slice(indices: list[int]) -> list[list[float]]:
        scores = scoring.score_prefixes(engine, batch[indices[0] : indices[-1] + 1])
        return list(np.column_stack([scores[name] for name in scoring.CASE_METRIC_NAMES]).tolist())

    prefix_scores = np.array(await batcher.submit_bulk(score_slice, range(len(batch)), engine.batch_size))
    case_means = scoring.aggregate_by_case(dict(zip(scoring.CASE_METRIC_NAMES, prefix_scores.T, strict=True)), batch)
    case_means[DURATION_KEY] = np.array([np.ptp(case.cases.times) for case in cases_by_digest.values()])
    return {
        digest: {name: values.item(case_index) for name, values in case_means.items()}
        for case_index, digest in enumerate(cases_by_digest)
    }


def save_case_metrics(engine: sa.Engine, bundle: Bundle, metrics_by_digest: Mapping[str, Mapping[str, float]]) -> int:
    """Insert the metrics of each case whose digest is not yet stored for `bundle`. Return the inserted row count."""
    rows = [
        {**_build_bundle_key(bundle), "digest": digest, "figures": metrics}
        for digest, metrics in metrics_by_digest.items()
    ]
    with engine.begin() as connection:
        if not rows:
            return 0
        statement = build_upsert(engine, feedback).on_conflict_do_nothing().returning(feedback.c.number)
        return len(connection.execute(statement, rows).all())


def _build_bundle_key(bundle: Bundle) -> dict[str, str]:
    return {"model": bundle.name, "version": bundle.version, "bundle_id": bundle.manifest.id}


def load_live_metrics(engine: sa.Engine, bundle: Bundle) -> LiveMetrics:
    """Load the latest `WINDOW_CASE_COUNT` cases of `bundle` and test them for drift."""
    with engine.connect() as connection:
        rows = connection.scalars(
            sa.select(feedback.c.figures)
            .filter_by(**_build_bundle_key(bundle))
            .order_by(feedback.c.number.desc())
            .limit(WINDOW_CASE_COUNT)
        ).all()
    return detect_drift(rows, bundle.manifest.predictor)
