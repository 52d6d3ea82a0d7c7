"""Creates a verified copy of the store and publishes it atomically."""

from pathlib import Path

from crawlmon.export.destinations import validate_output_path, wrap_os_errors
from crawlmon.model import CrawlmonError
from crawlmon.store import Store
from crawlmon.store.backup import copy_store
from crawlmon.store.integrity import IntegrityReport
from crawlmon.system.atomic_output import create_staging_directory, replace_atomically
from crawlmon.utils.formatting import pluralize
from crawlmon.utils.progress import ProgressCallback, ignore_progress


def create_backup(
    store: Store, path: Path, on_progress: ProgressCallback = ignore_progress, *, overwrite: bool = False
) -> list[str]:
    """Copy `store` to `path`, and return warnings about the damaged data that the copy contains.

    If the copy's database structure is corrupt, `path` is left unchanged. If a copy with damaged data
    replaces a file, that file is kept under another name, unless such a file already exists.
    """
    with wrap_os_errors(path):
        validate_output_path(path, store.data_directory, is_directory=False, overwrite=overwrite)
        with create_staging_directory(path) as staging_directory:
            report = copy_store(store, staging_directory / "copy", on_progress)
            if report.structural_errors:
                raise CrawlmonError(
                    f"No backup was created, because the store is damaged: {report.structural_errors[0]}."
                )
            validate_output_path(path, store.data_directory, is_directory=False, overwrite=overwrite)
            warnings = [] if report.is_intact else [_format_damage_warning(report)]
            if path.exists():
                path.chmod(0o600)  # `replace_atomically` preserves the mode of the replaced file.
                previous_path = path.with_name(f"{path.name}.before-damage")
                if warnings and not previous_path.exists():
                    path.rename(previous_path)
                    warnings.append(f"The previous backup was kept as {previous_path}.")
            replace_atomically(staging_directory / "copy", path)
    return warnings


def _format_damage_warning(report: IntegrityReport) -> str:
    quantities = [
        pluralize(count, *nouns)
        for count, *nouns in (
            (report.damaged_page_count, "page", "pages"),
            (report.damaged_result_count, "result", "results"),
            (report.damaged_delivery_count, "delivery", "deliveries"),
        )
        if count
    ]
    return f"Damaged in the store, and so in the backup: {', '.join(quantities)}. Run `crawlmon doctor`."
