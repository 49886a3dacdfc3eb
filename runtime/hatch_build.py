"""Builds `gramtune_runtime` from gramtune's own folder `runtime`, so that there is only one copy of its source."""

from pathlib import Path

from hatchling.builders.hooks.plugin.interface import BuildHookInterface

PACKAGE = "gramtune_runtime"


class AddSource(BuildHookInterface):
    def initialize(self, version, build_data):
        root = Path(self.root)
        if (root / "PKG-INFO").is_file():  # An unpacked sdist has the source in its usual place.
            return
        source = root.parent / "src" / "gramtune" / "runtime"
        if not source.is_dir():
            raise FileNotFoundError(f"{source} is missing. Install from a whole clone of gramtune, or from a wheel.")
        build_data["force_include"][str(source)] = PACKAGE
