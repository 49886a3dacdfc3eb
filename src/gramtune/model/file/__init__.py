"""Saving and loading any model. The container, the upgrades and the compact model's part are in `runtime/file/`."""
