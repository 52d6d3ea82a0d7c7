import os
import subprocess
import sys

import pytest

from crawlmon.ipc.engine_lock import acquire_engine_lock

SCRIPT = """
import os
from crawlmon.ipc.engine_lock import lower_priority_if_engine_running
from crawlmon.system.data_directory import DataDirectory
lower_priority_if_engine_running(DataDirectory.from_environment())
print(os.nice(0))
"""


@pytest.mark.skipif(sys.platform == "win32", reason="Windows has no niceness.")
def test_priority_is_lowered_only_while_engine_runs(data_directory, store):
    def get_child_niceness():
        return int(subprocess.check_output([sys.executable, "-c", SCRIPT]))

    assert get_child_niceness() == os.nice(0)
    with acquire_engine_lock(data_directory):
        assert get_child_niceness() == min(os.nice(0) + 10, 19)
