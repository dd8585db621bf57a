"""`streamcp run`: the service, until SIGTERM or Ctrl-C."""

import argparse
import ctypes
import gc
import logging
import signal
import sys
import threading

from streamcp import __version__
from streamcp.cli.options import add_config
from streamcp.config.loader import load
from streamcp.service.logs import log_to_stderr

log = logging.getLogger(__name__)

_M_TRIM_THRESHOLD, _M_MMAP_THRESHOLD, _M_ARENA_MAX = -1, -3, -8


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_config(parser)


def run(args: argparse.Namespace) -> int:
    asked_to_stop = threading.Event()
    for ending in (signal.SIGINT, signal.SIGTERM):
        signal.signal(ending, lambda *_: asked_to_stop.set())
    settings = load(args.config)
    log_to_stderr(settings)
    # Slow to import, and not needed to find a mistake in the config.
    from streamcp.service.app import Service

    _keep_freed_memory()
    # Kafka's I/O threads need the GIL briefly and often, and by default wait 5 ms each time.
    sys.setswitchinterval(0.0005)
    service = Service(settings)
    # The libraries' objects live for good, and the collector would walk them all, again and again.
    gc.freeze()
    service.start()
    log.debug("streamcp %s is listening on %s:%d", __version__, settings.http.host, service.port)
    while not asked_to_stop.is_set() and not service.ended.wait(0.2):
        pass
    service.stop()
    if service.failure:
        raise service.failure
    log.info("stopped")
    return 0


def _keep_freed_memory() -> None:
    """glibc gives each large buffer back to the kernel, and the next is faulted in page by page."""
    if sys.platform == "linux" and (mallopt := getattr(ctypes.CDLL(None), "mallopt", None)):
        mallopt(_M_MMAP_THRESHOLD, 16 * 2**20)
        mallopt(_M_TRIM_THRESHOLD, 64 * 2**20)
        # Threads take turns under the GIL anyway, and one arena lets each reuse what another freed.
        mallopt(_M_ARENA_MAX, 1)
