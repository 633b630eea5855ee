"""The subprocess pool that runs audits, worklists and reports, and the database access for stored audits."""

import asyncio
import threading
from collections.abc import Callable, Sequence
from functools import partial
from typing import ParamSpec, TypeVar

import sqlalchemy as sa

from foretrace.conformance.results import Audit, AuditSummary
from foretrace.core.errors import NotFoundError
from foretrace.database.tables import audits
from foretrace.runtime.worker import SubprocessWorker
from foretrace.service.batching import OverloadedError
from foretrace.service.settings import ServiceSettings

Arguments = ParamSpec("Arguments")
Result = TypeVar("Result")
AUDIT_NOT_FOUND_MESSAGE = "id: no audit has this id. List the stored audits with GET /audits."
WORKER_NICENESS = 8  # on a shared core, /predict has priority and a worker gets about 1/7 of the CPU time


class WorkerPool:
    """Runs `audit_concurrency` jobs concurrently in subprocesses, and queues up to `audit_queue_size` more."""

    def __init__(self, settings: ServiceSettings) -> None:
        self.workers = [
            SubprocessWorker(settings.audit_timeout_seconds, settings.audit_memory_limit_megabytes, WORKER_NICENESS)
            for _ in range(settings.audit_concurrency)
        ]
        self._idle_workers: asyncio.LifoQueue[SubprocessWorker] = asyncio.LifoQueue()
        for worker in reversed(self.workers):
            self._idle_workers.put_nowait(worker)
        self._max_job_count, self._job_count = settings.audit_concurrency + settings.audit_queue_size, 0

    async def run_job(
        self, job: Callable[Arguments, Result], *args: Arguments.args, **kwargs: Arguments.kwargs
    ) -> Result:
        """Run `job` in a worker subprocess. Cancelling the coroutine cancels the job, whether queued or running."""
        if self._job_count >= self._max_job_count:
            raise OverloadedError(
                f"The limit of {self._max_job_count} running or queued audits, worklists and reports is reached. "
                "Retry later."
            )
        self._job_count += 1
        try:
            worker, cancel_event = await self._idle_workers.get(), threading.Event()
            try:
                return await asyncio.to_thread(worker.run_cancellable_job, cancel_event, partial(job, *args, **kwargs))
            finally:
                cancel_event.set()
                self._idle_workers.put_nowait(worker)  # the worker's lock blocks the next job until this one ends
        finally:
            self._job_count -= 1

    def close(self) -> None:
        for worker in self.workers:
            worker.close()


def save_audit(engine: sa.Engine, audit: Audit, net_data: bytes, silent_labels: Sequence[str]) -> None:
    row = {
        "id": audit.id,
        "model": audit.model.name,
        "summary": audit.model_dump_json(include=set(AuditSummary.model_fields)),
        "result": audit.model_dump_json(),
        "net": net_data,
        "silent_labels": list(silent_labels),
    }
    with engine.begin() as connection:
        connection.execute(audits.insert().values(row))


def load_audit(engine: sa.Engine, audit_id: str) -> tuple[Audit, bytes, list[str]]:
    """Return the audit, the content of its net file, and the `silent_labels` of its request."""
    with engine.connect() as connection:
        row = connection.execute(audits.select().where(audits.c.id == audit_id)).first() if audit_id.isalnum() else None
    if row is None:
        raise NotFoundError(AUDIT_NOT_FOUND_MESSAGE)
    return Audit.model_validate_json(row.result), row.net, row.silent_labels


def delete_audit(engine: sa.Engine, audit_id: str) -> None:
    with engine.begin() as connection:
        if not (audit_id.isalnum() and connection.execute(audits.delete().where(audits.c.id == audit_id)).rowcount):
            raise NotFoundError(AUDIT_NOT_FOUND_MESSAGE)


def list_audits(engine: sa.Engine, model_name: str | None, limit: int, offset: int) -> tuple[list[AuditSummary], int]:
    """Return one page of audits, newest first, and the total count. `model_name=None` selects all models."""
    condition = audits.c.model == model_name if model_name else sa.true()
    with engine.connect() as connection:
        rows = connection.scalars(
            sa.select(audits.c.summary).where(condition).order_by(audits.c.number.desc()).limit(limit).offset(offset)
        )
        summaries = [AuditSummary.model_validate_json(row) for row in rows]
        return summaries, connection.scalar(sa.select(sa.func.count()).select_from(audits).where(condition)) or 0
