"""Runs a command, and prints its seconds, CPU seconds, peak memory and exit status.

It is a small process of its own, because Linux counts the memory of a parent in the peak of its child.
"""

import os
import sys
import time

started = time.perf_counter()
child = os.posix_spawnp(sys.argv[1], sys.argv[1:], os.environ, file_actions=[(os.POSIX_SPAWN_DUP2, 2, 1)])
_, status, usage = os.wait4(child, 0)
seconds = time.perf_counter() - started
peak_bytes = usage.ru_maxrss * (1 if sys.platform == "darwin" else 1024)
print(seconds, usage.ru_utime + usage.ru_stime, peak_bytes, os.waitstatus_to_exitcode(status))
