"""An import-linter contract for `make lint`: a package must work by itself, under any name."""

import ast
import sys
from collections.abc import Iterator
from importlib.util import find_spec
from pathlib import Path

from importlinter import Contract, ContractCheck, fields, output


def foreign_imports(source: str, depth: int, allowed: set[str]) -> Iterator[tuple[int, str]]:
    """The line and the module of each import that leaves the package, in a file `depth` folders inside the package."""
    for node in ast.walk(ast.parse(source)):
        if isinstance(node, ast.ImportFrom) and node.level:
            if node.level > depth + 1:
                yield node.lineno, "." * node.level + (node.module or "")
        elif isinstance(node, ast.Import | ast.ImportFrom):
            modules = [alias.name for alias in node.names] if isinstance(node, ast.Import) else [node.module]
            for module in modules:
                if module.partition(".")[0] not in allowed | sys.stdlib_module_names:
                    yield node.lineno, module


class SelfContained(Contract):
    """The `package` imports only the standard library, the `allowed` libraries and, relatively, its own modules."""

    package = fields.StringField()
    allowed = fields.ListField(subfield=fields.StringField())

    def check(self, graph, verbose):
        folder = Path(find_spec(self.package).origin).parent
        problems = []
        for path in sorted(folder.rglob("*.py")):
            depth = len(path.relative_to(folder).parts) - 1
            for line, module in foreign_imports(path.read_text(encoding="utf-8"), depth, set(self.allowed)):
                problems.append(f"{path}:{line} imports {module}")
        return ContractCheck(kept=not problems, metadata={"problems": problems})

    def render_broken_contract(self, check):
        for problem in check.metadata["problems"]:
            output.print_error(problem)
