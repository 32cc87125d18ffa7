"""Public functions that are written in other ops, and fuse when eager too."""
