"""A regular package, because the `tests` package that small-text installs would otherwise be imported in its place."""
