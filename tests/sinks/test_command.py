import json
import signal
import subprocess

import pytest

from crawlmon.sinks.command import MAX_OUTPUT_BYTES, run_command
from tests.support.automation import build_python_command
from tests.support.processes import is_process_alive
from tests.support.wait import wait_until


def run_python(source, *arguments, timeout_seconds=60):
    return run_command(
        build_python_command(source, *arguments), {"CRAWLMON_SITE": "docs"}, ".", timeout_seconds
    )


def test_environment_omits_crawlmon_secrets(monkeypatch):
    for name in (
        "CRAWLMON_MAIN_API_KEY",
        "CRAWLMON_ALERT_A_URL",
        "CRAWLMON_HEADER_COOKIE",
        "NGROK_AUTHTOKEN",
    ):
        monkeypatch.setenv(name, "crawlmon-secret")
    monkeypatch.setenv("USER_SETTING", "kept")
    environment = json.loads(run_python("import json, os; print(json.dumps(dict(os.environ)))").output)
    assert "crawlmon-secret" not in environment.values()
    assert (environment["USER_SETTING"], environment["CRAWLMON_SITE"]) == ("kept", "docs")


def test_arguments_are_not_expanded():
    arguments = ["$HOME", "*", "a b; c", ""]
    result = run_python("import json, sys; print(json.dumps(sys.argv[1:]))", *arguments)
    assert (result.error_message, json.loads(result.output)) == ("", arguments)


def test_failure_reports_exit_code_and_end_of_output():
    result = run_python("import os; os.write(1, b'x' * 60_000); os.write(2, b'\\xff end'); os._exit(3)")
    assert result.error_message == "The command exited with code 3."
    assert result.output == "x" * (MAX_OUTPUT_BYTES - 5) + "\ufffd end"


def test_timeout_kills_descendants_and_keeps_output():
    source = (
        "import subprocess, sys, time;"
        "print(subprocess.Popen([sys.executable, '-S', '-c', 'import time;time.sleep(99)']).pid, flush=True);"
        "time.sleep(99)"
    )
    result = run_python(source, timeout_seconds=2)
    assert "timed out" in result.error_message
    wait_until(lambda: not is_process_alive(int(result.output)))


def test_missing_program_is_named(tmp_path):
    result = run_command([str(tmp_path / "missing")], {}, ".", 60)
    assert "cannot be started" in result.error_message
    assert "missing" in result.error_message


@pytest.mark.usefixtures("default_sigint_handler")
def test_interrupt_during_start_kills_command(monkeypatch):
    processes = []

    class InterruptedPopen(subprocess.Popen):
        def __init__(self, *arguments, **options):
            super().__init__(*arguments, **options)
            processes.append(self)
            signal.raise_signal(signal.SIGINT)

    monkeypatch.setattr(subprocess, "Popen", InterruptedPopen)
    with pytest.raises(KeyboardInterrupt):
        run_python("import time; time.sleep(30)")
    assert processes[0].poll() is not None
