"""Let OpenMP's idle threads sleep.

By default they spin between operations. When another program takes a core, each operation then waits for a
thread that has no core while the others burn theirs, and two threads are slower than one. A user's own
OMP_WAIT_POLICY, GOMP_SPINCOUNT or KMP_BLOCKTIME stands.
"""

import ctypes
import os
import sys
import threading

_SETTINGS = ("OMP_WAIT_POLICY", "GOMP_SPINCOUNT", "KMP_BLOCKTIME")


def wait_passively() -> None:
    """For this process and those that it starts, whether or not torch has been imported."""
    if any(name in os.environ for name in _SETTINGS):
        return
    os.environ["OMP_WAIT_POLICY"] = "PASSIVE"
    if "torch" not in sys.modules:
        return
    # The library has already read its settings.
    from threadpoolctl import ThreadpoolController

    for library in ThreadpoolController().select(user_api="openmp").lib_controllers:
        if hasattr(library.dynlib, "kmp_set_blocktime"):
            library.dynlib.kmp_set_blocktime(0)
        elif hasattr(library.dynlib, "GOMP_parallel") and library.num_threads > 1:
            threading.Thread(target=_hold_idle_team, args=[library.dynlib], daemon=True).start()


def _hold_idle_team(gnu: ctypes.CDLL) -> None:
    """GNU's library has no call for this, but all but stops spinning while it has more threads than cores."""
    gnu.GOMP_parallel(gnu.omp_get_thread_num, None, (os.cpu_count() or 1) + 1, 0)
    threading.Event().wait()  # a team lasts as long as the thread that started it
