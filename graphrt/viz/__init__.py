"""Pictures of Programs, of profiles and of sparse matrices."""
