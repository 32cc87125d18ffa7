"""Pictures of Programs."""
