"""Saved Programs and saved state. docs/files.md gives the format."""
