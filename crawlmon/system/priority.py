"""Lowering CPU priority in favor of the webhook receiver, because providers use short timeouts."""

import ctypes
import os
import sys
import threading
from contextlib import suppress

# Win32 pseudo handles and priority values.
_CURRENT_PROCESS = ctypes.c_void_p(-1)
_CURRENT_THREAD = ctypes.c_void_p(-2)
_BELOW_NORMAL_PRIORITY_CLASS = 0x4000
_THREAD_PRIORITY_IDLE = -15


def lower_process_priority() -> None:
    if sys.platform == "win32":
        ctypes.windll.kernel32.SetPriorityClass(_CURRENT_PROCESS, _BELOW_NORMAL_PRIORITY_CLASS)
    else:
        os.nice(10)


def lower_thread_priority() -> None:
    with suppress(OSError):
        if sys.platform == "win32":
            ctypes.windll.kernel32.SetThreadPriority(_CURRENT_THREAD, _THREAD_PRIORITY_IDLE)
        elif sys.platform == "darwin":
            os.setpriority(os.PRIO_DARWIN_THREAD, 0, os.PRIO_DARWIN_BG)
        else:
            os.setpriority(os.PRIO_PROCESS, threading.get_native_id(), 19)
