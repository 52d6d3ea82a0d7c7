import ast
from pathlib import Path

import crawlmon


def test_only_store_package_uses_database_connections():
    """The import contracts cannot see attribute access, such as `store.db` or `index.db`."""
    package_directory = Path(crawlmon.__file__).parent
    violations = [
        f"{path}:{node.lineno}"
        for path in package_directory.rglob("*.py")
        if not path.is_relative_to(package_directory / "store")
        for node in ast.walk(ast.parse(path.read_bytes()))
        if isinstance(node, ast.Attribute) and node.attr == "db"
    ]
    assert violations == []
