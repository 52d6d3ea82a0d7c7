"""The bundle's entry point."""

import os
import sys

from crawlmon.cli import main

if sys.platform == "linux":
    # Child programs, such as the browser and cloudflared, must not load the bundle's libraries.
    os.environ.pop("LD_LIBRARY_PATH", None)
    if "LD_LIBRARY_PATH_ORIG" in os.environ:
        os.environ["LD_LIBRARY_PATH"] = os.environ.pop("LD_LIBRARY_PATH_ORIG")
    # Makes crawlmon's own child processes restore the bundle's library path.
    os.environ["PYINSTALLER_RESET_ENVIRONMENT"] = "1"

main(prog_name="crawlmon")
