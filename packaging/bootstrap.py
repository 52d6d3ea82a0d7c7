"""Set up crawlmon on a machine that has only Python.

python packaging/bootstrap.py run [ARGUMENT...]    open the app, or run one of its commands
python packaging/bootstrap.py test                 run the checks and the tests
python packaging/bootstrap.py bundle               build a self-contained app in dist/
python packaging/bootstrap.py check-installs       test the wheel, git and bundle installations
"""

import os
import shutil
import subprocess
import sys
import venv
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent

QT_PACKAGES = """
    libdbus-1-3 libegl1 libfontconfig1 libgl1 libsm6 libx11-xcb1 libxcb-cursor0 libxcb-icccm4 libxcb-keysyms1
    libxcb-randr0 libxcb-shape0 libxcb-shm0 libxcb-sync1 libxcb-xfixes0 libxkbcommon-x11-0 libglib2.0-0
"""
TEST_PACKAGES = """
    binutils dbus desktop-file-utils fonts-dejavu-core fonts-inter git gnome-keyring libglib2.0-bin openbox
    procps x11-utils xauth xdotool xvfb
"""

# More workers than cores, because the tests wait on sockets and timers. Each worker repeats the collection.
TEST_WORKER_COUNT = (os.cpu_count() or 1) + 2

CHECKS = [
    f"pytest --numprocesses {TEST_WORKER_COUNT} --dist worksteal",
    "ruff check",
    "ruff format --check",
    "mypy",
    "lint-imports",
    "python packaging/installs.py check wheel",
]
TASKS = {
    "test": CHECKS,
    "check-installs": ["python packaging/installs.py check wheel git bundle"],
    "bundle": ["python packaging/installs.py bundle"],
}


def install_debian_packages(required_packages: list[str]) -> None:
    if not shutil.which("apt-get"):
        return
    # A renamed package (libglib2.0-0t64) provides its old name.
    query_command = ["dpkg-query", "--show", "--showformat=${db:Status-Status} ${Package} ${Provides}\n"]
    status_lines = subprocess.check_output(query_command, text=True).replace(",", " ").splitlines()
    installed_packages = {
        name for line in status_lines if line.startswith("installed ") for name in line.split()
    }
    if not (missing_packages := [name for name in required_packages if name not in installed_packages]):
        return
    install_command = ["apt-get", "install", "--yes", "--no-install-recommends", *missing_packages]
    if os.geteuid() != 0:
        sys.exit(
            f"Some system packages are missing. Run this first:\n\n    sudo {' '.join(install_command)}\n"
        )
    # One unreachable repository must not abort the installation.
    subprocess.run(["apt-get", "update", "-qq"], check=False)
    subprocess.run(
        [*install_command, "-qq"], check=True, env=os.environ | {"DEBIAN_FRONTEND": "noninteractive"}
    )


def find_or_install_uv() -> str:
    bin_directory = ROOT / ".tools" / ("Scripts" if sys.platform == "win32" else "bin")
    if uv_path := shutil.which("uv") or shutil.which("uv", path=bin_directory):
        return uv_path
    print(f"Installing uv in {bin_directory.parent}", flush=True)
    venv.create(bin_directory.parent, with_pip=True)
    subprocess.run([bin_directory / "python", "-m", "pip", "install", "--quiet", "uv"], check=True)
    return str(bin_directory / "uv")


def run_crawlmon(arguments: list[str]) -> int:
    install_debian_packages(QT_PACKAGES.split())
    command = [find_or_install_uv(), "run", "--project", str(ROOT), "--no-dev", "crawlmon", *arguments]
    if sys.platform != "win32":
        os.execv(command[0], command)  # Replace this process, so that signals reach crawlmon.
    return subprocess.call(command)


def run_steps(uv_path: str, steps: list[str]) -> list[str]:
    """Run the first step while the others run one at a time with buffered output. Return the failed steps."""

    def run_step(step: str, stdout: int | None = subprocess.PIPE) -> subprocess.CompletedProcess[bytes]:
        command = [uv_path, "run", "--no-sync", *step.split()]
        return subprocess.run(command, cwd=ROOT, stdout=stdout, stderr=subprocess.STDOUT)

    first_step, *background_steps = steps
    executor = ThreadPoolExecutor(1)
    try:
        background_results = executor.map(run_step, background_steps)
        print(f"\n$ {first_step}", flush=True)
        failed_steps = [first_step] if run_step(first_step, stdout=None).returncode else []
        for step, result in zip(background_steps, background_results, strict=True):
            print(f"\n$ {step}", flush=True)
            sys.stdout.buffer.write(result.stdout)
            if result.returncode:
                failed_steps.append(step)
    finally:
        executor.shutdown(cancel_futures=True)  # After Ctrl+C, start no further step.
    return failed_steps


def run_task(task: str) -> int:
    install_debian_packages((QT_PACKAGES + ("binutils" if task == "bundle" else TEST_PACKAGES)).split())
    uv_path = find_or_install_uv()
    subprocess.run([uv_path, "sync", "--inexact"], cwd=ROOT, check=True)
    failed_steps = run_steps(uv_path, TASKS[task])
    print(f"\nFailed: {', '.join(failed_steps)}" if failed_steps else "\nAll steps passed.")
    return 1 if failed_steps else 0


if __name__ == "__main__":
    task, *arguments = sys.argv[1:] or [""]
    if task == "run":
        sys.exit(run_crawlmon(arguments))
    sys.exit(run_task(task) if task in TASKS and not arguments else __doc__)
