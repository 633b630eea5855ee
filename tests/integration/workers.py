"""Helpers for tests of the audit worker process."""

import psutil

from tests.support.samples import upload_net
from tests.support.servers import wait_until


def start_slow_audit(server, pool):
    """Start an audit, wait until the worker is running it, and return its future and the worker process."""
    upload_net(server.client).raise_for_status()
    (worker,) = psutil.Process(server.process.pid).children()
    initial_rss = worker.memory_info().rss
    future = pool.submit(upload_net, server.client, method="token")
    wait_until(lambda: worker.memory_info().rss > initial_rss + 10_000_000)  # the worker has started importing pm4py
    return future, worker
