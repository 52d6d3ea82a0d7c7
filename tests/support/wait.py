import time


def wait_until(condition, timeout_seconds=60.0):
    """Return the condition's first true value."""
    deadline = time.monotonic() + timeout_seconds
    while not (result := condition()):
        assert time.monotonic() < deadline, "the condition never came true"
        time.sleep(0.02)
    return result
