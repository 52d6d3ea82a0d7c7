"""Build the bundle, or install crawlmon outside the checkout and test it. Run through bootstrap.py."""

import os
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent


def run_uv(*arguments: str | Path, cwd: Path = ROOT, **variables: str) -> None:
    # `uv run` sets UV to its own path, which may not be on PATH.
    command = [os.environ.get("UV", "uv"), "--quiet", *arguments]
    subprocess.run(command, cwd=cwd, env=os.environ | variables, check=True)


def install_tool(source: str | Path, directory: Path) -> Path:
    variables = {"UV_TOOL_DIR": str(directory / "tools"), "UV_TOOL_BIN_DIR": str(directory / "bin")}
    run_uv("tool", "install", "--python", sys.executable, source, cwd=directory, **variables)
    return directory / "bin" / "crawlmon"


def install_from_wheel(directory: Path) -> Path:
    run_uv("build", "--out-dir", directory)
    return install_tool(next(directory.glob("*.whl")), directory)


def install_from_git(directory: Path) -> Path:
    """Install the last commit. Uncommitted changes are not included."""
    return install_tool(f"git+{ROOT.as_uri()}", directory)


def build_bundle(output_directory: Path) -> Path:
    # Use an isolated environment, so that PyInstaller cannot bundle a development tool.
    pyinstaller_arguments = [
        "run",
        "--isolated",
        "--no-dev",
        "--group",
        "bundle",
        "pyinstaller",
        "--noconfirm",
    ]
    with tempfile.TemporaryDirectory() as build_directory:
        path_options = ["--workpath", build_directory, "--distpath", str(output_directory)]
        run_uv(
            *pyinstaller_arguments, "--log-level", "ERROR", *path_options, "packaging/bundle/crawlmon.spec"
        )
    return output_directory / "crawlmon" / "crawlmon"


INSTALLERS = {"wheel": install_from_wheel, "git": install_from_git, "bundle": build_bundle}


def check_installation(method: str) -> bool:
    print(f"Installing: {method}", flush=True)
    with tempfile.TemporaryDirectory(prefix="crawlmon-install-") as directory:
        executable = INSTALLERS[method](Path(directory))
        options = ["--quiet", f"--basetemp={directory}/data"]  # On a disk, unlike the other tests.
        command = [sys.executable, "-m", "pytest", *options, "tests/installed_app.py"]
        return (
            subprocess.call(command, cwd=ROOT, env=os.environ | {"INSTALLED_CRAWLMON": str(executable)}) == 0
        )


if __name__ == "__main__":
    if sys.argv[1] == "bundle":
        print(f"Built {build_bundle(ROOT / 'dist').parent}")
    elif not shutil.which("Xvfb"):
        print("Skipped: testing an installation requires Linux and Xvfb.")
    elif failed_methods := [method for method in sys.argv[2:] if not check_installation(method)]:
        sys.exit(f"These installations failed their tests: {', '.join(failed_methods)}")
