"""The demo: simulated providers, run against the real receiver and poller."""

from crawlmon.gui.demo.scenario import Demo

__all__ = ["Demo"]
