import subprocess
import sys

from crawlmon.providers import PROVIDERS, REMOTE_PROVIDERS


def test_registry_keys_equal_provider_names():
    assert [provider.name for provider in PROVIDERS.values()] == [*REMOTE_PROVIDERS, "builtin"]
    assert "builtin" not in REMOTE_PROVIDERS


def list_imported_modules(code):
    code += "; import sys; print(*sys.modules)"
    return set(subprocess.check_output([sys.executable, "-c", code], text=True).split())


def test_crawls_command_imports_no_unused_provider():
    module_names = list_imported_modules("import crawlmon.cli.crawls")
    assert not {f"crawlmon.providers.{name}" for name in PROVIDERS} & module_names


def test_crawls_command_imports_no_slow_library_with_any_provider():
    module_names = list_imported_modules(
        "import crawlmon.cli.crawls as command; list(command.PROVIDERS.values())"
    )
    assert not {"asyncio", "filelock", "httpx", "logging", "psutil", "rich", "ssl"} & module_names
