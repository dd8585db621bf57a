"""How each process of the service manages its memory."""

import ctypes
import gc
import sys

_M_TRIM_THRESHOLD, _M_MMAP_THRESHOLD, _M_ARENA_MAX = -1, -3, -8


def tune_memory() -> None:
    """Call it once the libraries are imported."""
    # Their objects live for good, and the collector would walk them all, again and again.
    gc.freeze()
    # Often, since the cycle that a caught timeout leaves can hold a whole fetch or step.
    gc.set_threshold(700)
    _keep_freed_memory()


def _keep_freed_memory() -> None:
    """glibc gives each large buffer back to the kernel, and the next is faulted in page by page."""
    if sys.platform == "linux" and (mallopt := getattr(ctypes.CDLL(None), "mallopt", None)):
        mallopt(_M_MMAP_THRESHOLD, 16 * 2**20)
        mallopt(_M_TRIM_THRESHOLD, 64 * 2**20)
        # Threads take turns under the GIL anyway, and one arena lets each reuse what another freed.
        mallopt(_M_ARENA_MAX, 1)
