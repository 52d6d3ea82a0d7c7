import subprocess
import sys
from contextlib import closing

from crawlmon.crawler.conversion_watchdog import ConversionWatchdog

HANGING_SCRIPT = """
import pathlib, re, sys
from crawlmon.crawler import conversion_watchdog
conversion_watchdog._CONVERSION_TIMEOUT_SECONDS = 0.1
with conversion_watchdog.ConversionWatchdog(pathlib.Path(sys.argv[1])).watch_conversion("https://site.test/"):
    re.match("(a+)+b", "a" * 99)
"""


def test_hung_conversion_ends_process_and_is_identified(tmp_path):
    marker_path = tmp_path / "converting"
    assert subprocess.run([sys.executable, "-c", HANGING_SCRIPT, marker_path], timeout=30).returncode == 1
    with closing(ConversionWatchdog(marker_path)) as watchdog:
        assert watchdog.interrupted_url == "https://site.test/"
