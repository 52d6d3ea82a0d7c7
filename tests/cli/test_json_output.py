"""The CLI keeps the machine-readable output and the external names of release 0.1.0.

`released_output.json` holds what that release printed for the simulated store `1-all-fields.db.zst`, after
`mask_output`. Do not record it again with a later release. A release may add keys, trailing CSV columns,
commands, options and choices, but may not remove, rename or retype any.

This module imports nothing from `crawlmon` or `tests.support`, so that it is independent of Python names.
"""

import csv
import hashlib
import io
import json
import os
import re
import subprocess
import sys
import threading
from compression import zstd
from contextlib import closing, contextmanager, nullcontext
from dataclasses import dataclass
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import apsw
import pytest
from filelock import FileLock

ROOT = Path(__file__).parents[2]
FIXTURE_DIRECTORY = ROOT / "tests/store/released_formats"
EXPECTED_OUTPUT_PATH = Path(__file__).with_name("released_output.json")
COMMAND_TIMEOUT_SECONDS = 120
MAX_INLINE_STRING_LENGTH = 200
API_ORIGIN_PLACEHOLDER = "http://mock-api"
SECRET_VARIABLES = {
    "CRAWLMON_SIMULATED_FIRECRAWL_API_KEY": "environment-api-key",
    "CRAWLMON_SIMULATED_FIRECRAWL_HOOK_TOKEN": "environment-hook-token",
    "CRAWLMON_SIMULATED_TAZPAL_API_KEY": "environment-api-key",
    "CRAWLMON_SIMULATED_TAZPAL_SIGNING_SECRET": "environment-signing-secret",
    "CRAWLMON_SIMULATED_SILA_SIGNING_SECRET": "environment-signing-secret",
    "CRAWLMON_SIMULATED_WAYFERN_API_KEY": "environment-api-key",
}

# Runs the package as `python -m crawlmon` does, once per command. A process per command would take 10 s.
HELP_SCRIPT = """
import contextlib, io, json, runpy, sys

help_texts = {}
for command in sys.argv[1:]:
    sys.argv = [*command.split(), "--help"]
    with contextlib.redirect_stdout(io.StringIO()) as output, contextlib.suppress(SystemExit):
        runpy.run_module("crawlmon", run_name="__main__")
    help_texts[command] = output.getvalue()
print(json.dumps(help_texts))
"""

FAKE_KEYRING_MODULE = """
import json, pathlib
from keyring.backend import KeyringBackend

PATH = pathlib.Path(__file__).with_suffix(".json")

class Keyring(KeyringBackend):
    priority = 1

    def get_password(self, service, username):
        return json.loads(PATH.read_text()).get(service, {}).get(username)

    def set_password(self, service, username, password):
        services = json.loads(PATH.read_text())
        services.setdefault(service, {})[username] = password
        PATH.write_text(json.dumps(services))
"""


@dataclass(frozen=True)
class Case:
    command: str  # `{NAME}` is replaced by the job id of `crawl_ids[NAME]` in 1-all-fields.json.
    type_only_keys: tuple[str, ...] = ()  # Sentences, and values that depend on the clock or the machine.
    output_files: tuple[str, ...] = ()
    stdout_format: str = "json"
    holds_engine_lock: bool = False  # The CLI reports the stored statuses only while `engine.lock` is held.
    settings_patch: dict | None = None  # Applied to the format 1 `Settings` record.


def create_export_case(arguments, *output_files):
    command = f"export {arguments} --json --output {output_files[0]}"
    return Case(command, ("output", "removed_output", "reason"), output_files)


CASES = {
    "crawls": Case("crawls --json", ("account", "stalled")),
    "deliveries": Case("deliveries --json", ("reason",)),
    "compare": Case("compare {docs_new} --json", ("doubt",)),
    "compare_reversed": Case("compare {docs_new} {docs_old} --json", ("doubt",)),
    "compare_csv": Case("compare {docs_old} {docs_new} --csv -", ("details",), stdout_format="csv"),
    "search": Case("search quota --json"),
    "export_jsonl": create_export_case("{docs_new}", "pages.jsonl"),
    "export_csv": create_export_case(
        "{docs_new} --prefix /docs --no-errors --no-thin --no-duplicates", "pages.csv"
    ),
    "export_since": create_export_case("{docs_new} --since {docs_old}", "new.jsonl", "new.removed.jsonl"),
    "export_failures": create_export_case("{all_fields} --format failures", "failures.csv"),
    "export_langchain": create_export_case("{firecrawl_running} --format langchain", "documents.jsonl"),
    "export_llamaindex": create_export_case("{monitor_second} --format llamaindex", "documents.jsonl"),
    "export_raw": create_export_case("{agent} --format raw", "results.jsonl"),
    "export_html": Case("export {docs_new} --format html --json --output site", ("output",)),
    "export_estimate": Case("export {docs_new} --estimate --json"),
    "settings": Case("settings --json"),
    "source_list": Case("source list --json"),
    "source_webhook_token": Case("source webhook simulated-firecrawl"),
    "source_webhook_secret": Case("source webhook simulated-tazpal"),
    "way_in_stopped": Case("way-in --json", ("problem",)),
    "way_in_running": Case("way-in --json", ("problem",), holds_engine_lock=True),
    # With `collect_found_jobs`, the command attaches every job and lists none.
    "found": Case("found --json", settings_patch={"collect_found_jobs": False}),
    # The command binds the configured port, so port 0 avoids a conflict with another process.
    "doctor": Case("doctor --json", ("text",), settings_patch={"host": "127.0.0.1", "port": 0}),
}


class MockApiHandler(BaseHTTPRequestHandler):
    """The API of every provider, for an account that has no jobs."""

    def do_GET(self):
        responses = {
            "/v2/crawl/active": {"crawls": []},
            "/v1/crawl": [],
            "/v1/webhooks/logs": {"deliveries": []},
        }
        path = self.path.partition("?")[0]
        is_authorized = self.headers["Authorization"] == "Bearer environment-api-key"
        body = json.dumps(responses.get(path, {})).encode()
        self.send_response((200 if path in responses else 404) if is_authorized else 401)
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, *_):
        pass


@contextmanager
def serve_mock_api():
    with ThreadingHTTPServer(("127.0.0.1", 0), MockApiHandler) as server:
        thread = threading.Thread(target=server.serve_forever, kwargs={"poll_interval": 0.01})
        thread.start()
        try:
            yield f"http://127.0.0.1:{server.server_port}"
        finally:
            server.shutdown()
            thread.join()


@pytest.fixture(scope="module")
def api_origin():
    with serve_mock_api() as origin:
        yield origin


@pytest.fixture(scope="module")
def expected_output():
    return json.loads(EXPECTED_OUTPUT_PATH.read_bytes())


def create_data_directory(working_directory, api_origin, settings_patch=None):
    """Copy the format 1 store to `working_directory / "data"`, with every source set to `api_origin`."""
    data_directory = (working_directory / "data").resolve()
    data_directory.mkdir()
    store_path = data_directory / "store.db"
    store_path.write_bytes(zstd.decompress((FIXTURE_DIRECTORY / "1-all-fields.db.zst").read_bytes()))
    with closing(apsw.Connection(str(store_path))) as connection:
        connection.execute(
            "UPDATE sources SET api_url = ? || iif(provider = 'sila', '/{crawl_id}?cursor={cursor}', '')",
            (api_origin,),
        )
        connection.execute(
            "UPDATE records SET value = json_patch(value, ?) WHERE name = 'Settings'",
            (json.dumps(settings_patch or {}),),
        )
    return data_directory


def run_python(arguments, working_directory, variables=None, stdin=""):
    inherited = {
        name: value for name, value in os.environ.items() if not name.startswith(("CRAWLMON_", "NGROK_"))
    }
    overrides = {
        "CRAWLMON_HOME": str(working_directory / "data"),
        "PYTHONPATH": os.pathsep.join([str(ROOT), str(working_directory)]),
        "PYTHON_KEYRING_BACKEND": "keyring.backends.fail.Keyring",
    }
    return subprocess.run(
        [sys.executable, *arguments],
        cwd=working_directory,
        env=inherited | overrides | (variables or {}),
        input=stdin,
        capture_output=True,
        encoding="utf-8",
        timeout=COMMAND_TIMEOUT_SECONDS,
    )


def parse_output(text, format_name):
    if format_name == "json":
        return json.loads(text)
    if format_name == "jsonl":
        return [json.loads(line) for line in text.split("\n")[:-1]]
    reader = csv.DictReader(io.StringIO(text.removeprefix("\ufeff"), newline=""))
    return {"has_bom": text.startswith("\ufeff"), "columns": reader.fieldnames, "rows": list(reader)}


def mask_output(value, type_only_keys, key=None):
    """Replace each value of `type_only_keys` by its type name, and each long string by its SHA-256.

    An empty string is kept, since scripts test keys such as `doubt` and `problem` for emptiness.
    """
    if isinstance(value, dict):
        if value.get("subject") == "Disk":  # The level of this `doctor` check depends on the free space.
            type_only_keys = (*type_only_keys, "verdict")
        return {name: mask_output(item, type_only_keys, name) for name, item in value.items()}
    if isinstance(value, list):
        return [mask_output(item, type_only_keys) for item in value]
    if key in type_only_keys and value != "":
        return f"<{type(value).__name__}>"
    if isinstance(value, str) and len(value) > MAX_INLINE_STRING_LENGTH:
        return f"<sha256 {hashlib.sha256(value.encode()).hexdigest()}>"
    return value


def run_case(case, working_directory, api_origin):
    """Return the exit code, and the parsed and masked standard output and output files."""
    contents = json.loads((FIXTURE_DIRECTORY / "1-all-fields.json").read_bytes())
    crawls = {name: contents["crawls"].get(str(crawl_id)) for name, crawl_id in contents["crawl_ids"].items()}
    job_ids = {name: crawl["job_id"] for name, crawl in crawls.items() if crawl}
    arguments = ["-m", "crawlmon", *case.command.format_map(job_ids).split()]
    data_directory = create_data_directory(working_directory, api_origin, case.settings_patch)
    with FileLock(data_directory / "engine.lock") if case.holds_engine_lock else nullcontext():
        process = run_python(arguments, working_directory, SECRET_VARIABLES)
    assert process.stdout, process.stderr
    stdout = process.stdout.replace(api_origin, API_ORIGIN_PLACEHOLDER)
    output = {"exit_code": process.returncode, "stdout": parse_output(stdout, case.stdout_format)}
    for name in case.output_files:
        text = (working_directory / name).read_bytes().decode()
        output[name] = parse_output(text, name.rpartition(".")[2])
    return mask_output(output, case.type_only_keys)


def iter_differences(actual, expected, path="$"):
    """Yield a message for each incompatibility. Additional keys and trailing CSV columns are compatible."""
    if type(actual) is not type(expected):
        yield f"{path}: expected {type(expected).__name__} {expected!r}, got {actual!r}"
    elif isinstance(expected, dict):
        for key, value in expected.items():
            if key not in actual:
                yield f"{path}.{key}: missing key"
            else:
                actual_value = actual[key][: len(value)] if key == "columns" else actual[key]
                yield from iter_differences(actual_value, value, f"{path}.{key}")
    elif isinstance(expected, list) and len(actual) == len(expected):
        for index, value in enumerate(expected):
            yield from iter_differences(actual[index], value, f"{path}[{index}]")
    elif actual != expected:
        yield f"{path}: expected {expected!r}, got {actual!r}"


def parse_help(help_text):
    """Return the subcommands, option names, choice values and export format names in `help_text`."""

    def list_terms(heading):
        section = re.search(rf"^( *){heading}:\n((?:\1  .*\n)+)", help_text, re.MULTILINE)
        return re.findall(rf"^{section[1]}  (\S.*?)(?:  |$)", section[2], re.MULTILINE) if section else []

    def list_choices(text):
        groups = re.findall(r"[\[{]([\w-]+(?:\|[\w-]+)+)[\]}]", text)
        return [choice for group in groups for choice in group.split("|")]

    usage = re.sub(r"\n +", "", help_text.partition("\n\n")[0])
    names = [*list_terms("Commands"), *(f"argument={choice}" for choice in list_choices(usage))]
    for term in list_terms("Options"):
        options = re.findall(r"(?<!\S)--?[\w-]+", term)
        names += [*options, *(f"{options[-1]}={choice}" for choice in list_choices(term))]
    return names + [f"--format={name}" for name in list_terms("Formats")]


def read_help_names(commands, working_directory):
    process = run_python(["-c", HELP_SCRIPT, *commands], working_directory)
    assert process.returncode == 0, process.stderr
    return {command: parse_help(help_text) for command, help_text in json.loads(process.stdout).items()}


@pytest.mark.parametrize("case_name", CASES)
def test_output_matches_release(case_name, tmp_path, api_origin, expected_output):
    actual = run_case(CASES[case_name], tmp_path, api_origin)
    expected = expected_output["cases"][case_name]
    if case_name == "search":  # Release 0.1.0 printed each URL twice: for the new crawl, then for the old.
        expected = expected | {"stdout": expected["stdout"][::2]}
    if case_name in ("export_jsonl", "export_csv", "export_since", "export_html", "export_estimate"):
        # The appended columns and the head of a sanitized HTML file increase the size.
        assert actual["stdout"]["size"] > expected["stdout"]["size"]
        actual["stdout"]["size"] = expected["stdout"]["size"]
    assert list(iter_differences(actual, expected)) == []


def test_help_lists_released_commands_options_and_choices(tmp_path, expected_output):
    actual = read_help_names(expected_output["help"], tmp_path)
    missing_names = [
        f"{command} {name}"
        for command, names in expected_output["help"].items()
        for name in names
        if name not in actual[command]
    ]
    assert missing_names == []


def test_keyring_service_entries_and_keys_match_release(tmp_path, api_origin):
    service = f"crawlmon:{create_data_directory(tmp_path, api_origin)}"
    stored_secrets = {"api_key": "key", "signing_secret": "first-secret", "hook_token": "token"}
    keyring_path = tmp_path / "fake_keyring.json"
    keyring_path.write_text(json.dumps({service: {"simulated-firecrawl": json.dumps(stored_secrets)}}))
    (tmp_path / "fake_keyring.py").write_text(FAKE_KEYRING_MODULE)
    variables = {"PYTHON_KEYRING_BACKEND": "fake_keyring.Keyring"}

    # No engine is running, so `way-in ngrok` stores the token without opening a tunnel.
    for command, secret in (
        ("source secret simulated-firecrawl signing-secret --keep-old 5", "second-secret"),
        ("way-in ngrok --new-token", "ngrok-token"),
    ):
        process = run_python(["-m", "crawlmon", *command.split()], tmp_path, variables, secret)
        assert process.returncode == 0, process.stderr

    services = json.loads(keyring_path.read_text())
    assert list(services) == [service]
    assert {name: json.loads(entry) for name, entry in services[service].items()} == {
        "simulated-firecrawl": {
            "api_key": "key",
            "signing_secret": "second-secret",
            "hook_token": "token",
            "old_signing_secret": "first-secret",
            "old_hook_token": "token",
        },
        "ngrok authtoken": {"api_key": "ngrok-token"},
    }


@pytest.mark.parametrize(
    ("actual", "is_compatible"),
    [
        ({"rows": [{"count": 1, "added": 2}], "columns": ["a", "b", "added"]}, True),
        ({"rows": [{"renamed": 1}], "columns": ["a", "b"]}, False),
        ({"rows": [{"count": 2}], "columns": ["a", "b"]}, False),
        ({"rows": [{"count": True}], "columns": ["a", "b"]}, False),
        ({"rows": [{"count": 1.0}], "columns": ["a", "b"]}, False),
        ({"rows": [], "columns": ["a", "b"]}, False),
        ({"rows": [{"count": 1}], "columns": ["b", "a"]}, False),
    ],
)
def test_compatibility_check_accepts_only_additions(actual, is_compatible):
    differences = list(iter_differences(actual, {"rows": [{"count": 1}], "columns": ["a", "b"]}))
    assert (differences == []) is is_compatible
