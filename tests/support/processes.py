"""Checks whether a process runs, and simulates the kill of one."""

import psutil


class SimulatedKillError(BaseException):
    """Interrupts a call without running its error handling, as a kill would."""


def is_process_alive(process_id):
    try:
        return psutil.Process(process_id).status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False
