"""Adding and removing the actions of a site, recording their attempts, and describing their status."""

import os
import shlex
import shutil
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from filelock import FileLock, Timeout

from crawlmon.model import CrawlmonError, Severity
from crawlmon.model.action import (
    DEFAULT_TIMEOUT_SECONDS,
    Action,
    ActionAttempt,
    ActionTarget,
    CommandTarget,
    DeliveryResult,
    ExportTarget,
    VectorTarget,
)
from crawlmon.model.site import Site
from crawlmon.services.action_keys import delete_action_keys
from crawlmon.services.context import AppContext
from crawlmon.store import Store
from crawlmon.system.data_directory import DataDirectory
from crawlmon.utils.backoff import compute_backoff_seconds
from crawlmon.utils.formatting import SECONDS_PER_DAY, format_time, pluralize

DEFAULT_DELTA_FORMAT = "jsonl"
MAX_TIMEOUT_SECONDS = SECONDS_PER_DAY
_INITIAL_RETRY_DELAY_SECONDS = 30
_MAX_RETRY_DELAY_SECONDS = 3600
_SEVERITY_ORDER = (Severity.BAD, Severity.ACTIVE, None, Severity.GOOD)


class ActionStatus(NamedTuple):
    label: str
    severity: Severity | None
    text: str


RUNNING_STATUS = ActionStatus("Running", Severity.ACTIVE, "An attempt is in progress.")


def add_export_action(
    store: Store,
    site_id: int,
    output: str,
    format_name: str = "",
    *,
    overwrite: bool = False,
    clean_text: bool = False,
    chunk_size: int | None = None,
    timeout_seconds: int = DEFAULT_TIMEOUT_SECONDS,
) -> Action:
    """An empty `format_name` is inferred from `output`. Raises OutputExistsError unless `overwrite`."""
    from crawlmon.export import ExportRequest
    from crawlmon.export.formats import infer_exporter
    from crawlmon.export.plan import plan_export

    site = store.sites.require_by_id(site_id)
    reject_invalid_text(output)
    format_name = _validate_format(format_name or infer_exporter(output).info.name)
    request = ExportRequest(
        crawl_id=site.snapshot_crawl_id, format_name=format_name, output=output, overwrite=overwrite
    )
    if (output_path := plan_export(store, request).output_path) is None:
        raise CrawlmonError(
            f"An action cannot export to the stream {output}. Enter a file or directory path."
        )
    for action in store.actions.list_all():
        if isinstance(action.target, ExportTarget) and (
            output_path.is_relative_to(other_path := Path(action.target.output))
            or other_path.is_relative_to(output_path)
        ):
            site_name = store.sites.require_by_id(action.site_id).name
            raise CrawlmonError(f"Action {action.id} of {site_name} already exports to {other_path}.")
    target = ExportTarget(
        format_name=format_name, output=str(output_path), clean_text=clean_text, chunk_size=chunk_size
    )
    return save_action(store, site_id, target, timeout_seconds)


def add_command_action(
    store: Store,
    site_id: int,
    arguments: Sequence[str],
    format_name: str = "",
    *,
    working_directory: str = ".",
    clean_text: bool = False,
    chunk_size: int | None = None,
    timeout_seconds: int = DEFAULT_TIMEOUT_SECONDS,
) -> Action:
    """`format_name` is the format of the changed pages.

    The program's path is resolved here, because an engine that starts at login has a different PATH.
    """
    if not arguments or not arguments[0].strip():
        raise CrawlmonError("The command is empty. Enter a program.")
    reject_invalid_text(working_directory, *arguments)
    directory = Path(os.path.expanduser(working_directory)).resolve()  # noqa: PTH111 (fails on "~name")
    if not directory.is_dir():
        raise CrawlmonError(f"The working directory {directory} does not exist.")
    program = os.path.expanduser(arguments[0])  # noqa: PTH111
    has_directory = Path(program).name != program
    if not (program_path := shutil.which(directory / program if has_directory else program)):
        advice = " There is no shell: pass each argument separately." if " " in program else ""
        raise CrawlmonError(f"The program {program[:200]!r} does not exist or is not executable.{advice}")
    target = CommandTarget(
        format_name=_validate_format(format_name or DEFAULT_DELTA_FORMAT),
        # Symlinks are not resolved: the interpreter of a virtual environment is one.
        arguments=(str(Path(program_path).absolute()), *arguments[1:]),
        working_directory=str(directory),
        clean_text=clean_text,
        chunk_size=chunk_size,
    )
    return save_action(store, site_id, target, timeout_seconds)


def list_action_formats() -> dict[str, str]:
    """Return the title of each format that an action can write, by name."""
    from crawlmon.export.formats import EXPORTERS

    # A snapshot has no failed URLs.
    return {name: exporter.info.title for name, exporter in EXPORTERS.items() if name != "failures"}


def remove_action(context: AppContext, action: Action) -> None:
    """Delete the action, its log and its keys. What it delivered stays."""
    with context.store.write():
        context.store.actions.delete(action.id)
    delete_action_keys(context.secret_store, [action])


def create_action_lock(data_directory: DataDirectory, action_id: int) -> FileLock:
    """Return the non-blocking lock that a process holds during an attempt."""
    return FileLock(data_directory.path / "actions" / f"{action_id}.lock", blocking=False, thread_local=False)


def begin_attempt(
    store: Store, action_id: int, *, force: bool, reset: bool
) -> tuple[Action, ActionAttempt] | None:
    """Log the start of an attempt. Return None if the action was removed, or is not due and `force` is false.

    With `reset`, the action delivers the whole snapshot again. The caller holds the action's lock.
    """
    with store.write() as transaction:
        if (action := store.actions.get_by_id(action_id)) is None:
            return None
        site = store.sites.require_by_id(action.site_id)
        if force and site.updated_at is None:
            raise CrawlmonError(f"{site.name} has no accepted run, so there is nothing to deliver.")
        due_time = action.get_due_time(site)
        if not force and (due_time is None or due_time > transaction.now):
            return None
        if reset:
            action.delivered_revision = 0
        action.is_unfinished = True
        action.next_attempt_at = 0  # An interrupted attempt is repeated without delay.
        action.attempted_update_time = site.updated_at
        attempt = ActionAttempt(action_id=action.id, started_at=transaction.now)
        store.actions.save(action)
        store.actions.save_attempt(action, attempt)
    return action, attempt


def finish_attempt(store: Store, attempt: ActionAttempt, result: DeliveryResult) -> None:
    """Copy `result` to `attempt`, and advance the action's revision or schedule its retry."""
    with store.write() as transaction:
        attempt.finished_at = transaction.now
        attempt.summary = result.summary
        attempt.error_message = result.error_message
        attempt.output = result.output
        if (action := store.actions.get_by_id(attempt.action_id)) is None:
            return
        action.error_message = result.error_message
        if result.error_message:
            action.next_attempt_at = transaction.now + compute_backoff_seconds(
                action.failure_count, _INITIAL_RETRY_DELAY_SECONDS, _MAX_RETRY_DELAY_SECONDS
            )
            action.failure_count += 1
        else:
            action.delivered_revision = result.revision
            action.is_unfinished = False
            action.failure_count = 0
        store.actions.save(action)
        store.actions.save_attempt(action, attempt)


def describe_target(target: ActionTarget, *, include_arguments: bool = True) -> str:
    match target:
        case ExportTarget():
            return f"Export {target.format_name} to {target.output}"
        case CommandTarget():
            program_name = Path(target.arguments[0]).name
            arguments = target.arguments[1:] if include_arguments else ()
            return f"Run {shlex.join([program_name, *arguments])}"
        case VectorTarget():
            return f"Sync to {target.store_kind.label} collection {target.collection} at {target.location}"


def get_action_status(store: Store, action: Action, site: Site, now: float) -> ActionStatus:
    if _is_running(store.data_directory, action):
        return RUNNING_STATUS
    if action.failure_count:
        retry_text = f"Next attempt at {format_time(action.next_attempt_at, now)}."
        is_backing_off = (action.get_due_time(site) or 0) > now
        text = f"{action.error_message} {retry_text}" if is_backing_off else action.error_message
        return ActionStatus("Failed", Severity.BAD, text)
    if site.updated_at is None:
        return ActionStatus("Waiting", None, "Runs after the first accepted run.")
    if action.get_due_time(site) is not None:
        return ActionStatus("Pending", Severity.ACTIVE, f"Revision {site.revision} is not delivered yet.")
    (attempt,) = store.actions.list_attempts(action.id, 1)
    return ActionStatus(
        "Up to date", Severity.GOOD, f"{format_time(attempt.started_at, now)}: {attempt.summary}"
    )


def summarize_actions(store: Store, site: Site, now: float) -> ActionStatus | None:
    """Return the most severe status among the actions of `site`, or None if it has none."""
    statuses = [get_action_status(store, action, site, now) for action in store.actions.list_by_site(site.id)]
    if len(statuses) <= 1:
        return next(iter(statuses), None)
    worst_status = min(statuses, key=lambda status: _SEVERITY_ORDER.index(status.severity))
    count = sum(status.label == worst_status.label for status in statuses)
    text = f"{count:,} of {pluralize(len(statuses), 'action')}: {worst_status.label.lower()}."
    return worst_status._replace(text=text)


def format_action_log(store: Store, action: Action, now: float) -> list[str]:
    """Return the lines of the logged attempts, newest attempt first."""
    lines = []
    for index, attempt in enumerate(store.actions.list_attempts(action.id)):
        if attempt.finished_at is None:
            is_running = index == 0 and _is_running(store.data_directory, action)
            outcome = "Running" if is_running else "Interrupted"
        else:
            duration_text = f"{attempt.finished_at - attempt.started_at:.1f} s"
            verb = "Failed" if attempt.error_message else "Succeeded"
            outcome = " ".join(
                filter(None, (f"{verb} in {duration_text}.", attempt.error_message, attempt.summary))
            )
        lines.append(f"{format_time(attempt.started_at, now)}  {outcome}")
        lines.extend(f"    {line}" for line in attempt.output.expandtabs(4).splitlines())
    return lines


def _is_running(data_directory: DataDirectory, action: Action) -> bool:
    if not action.is_unfinished or action.next_attempt_at:
        return False
    try:
        with create_action_lock(data_directory, action.id):
            return False
    except Timeout:
        return True


def _validate_format(format_name: str) -> str:
    format_name = format_name.strip().lower()
    if format_name not in (formats := list_action_formats()):
        raise CrawlmonError(f"An action cannot write {format_name!r}. The formats are {', '.join(formats)}.")
    return format_name


def reject_invalid_text(*texts: str) -> None:
    for text in texts:
        if "\0" in text or text.encode(errors="replace").decode() != text:
            raise CrawlmonError(f"{text[:200]!r} contains a null character or is not valid Unicode.")


def validate_format_options(target: ActionTarget) -> None:
    """Raise CrawlmonError if the target's format does not support its `clean_text` or `chunk_size`."""
    from crawlmon.export import PageSelection, get_exporter

    exporter = get_exporter(target.format_name)
    exporter.resolve_selection(PageSelection(clean_text=target.clean_text))
    if target.chunk_size is not None:
        exporter.create_sized_exporter(target.chunk_size)


def save_action(
    store: Store, site_id: int, target: ActionTarget, timeout_seconds: int, action_id: int | None = None
) -> Action:
    """Add an action, or replace the settings of `action_id`. Either is due at once."""
    validate_format_options(target)
    if not 1 <= timeout_seconds <= MAX_TIMEOUT_SECONDS:
        raise CrawlmonError(
            f"The timeout must be 1 to {MAX_TIMEOUT_SECONDS:,} seconds, not {timeout_seconds}."
        )
    with store.write():
        store.sites.require_by_id(site_id)
        action = store.actions.get_by_id(action_id) if action_id else Action(site_id=site_id, target=target)
        if action is None:
            raise CrawlmonError(f"Action {action_id} was removed.")
        action.target = target
        action.timeout_seconds = timeout_seconds
        action.attempted_update_time = None
        store.actions.save(action)
    return action
