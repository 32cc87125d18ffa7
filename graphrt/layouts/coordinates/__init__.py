"""Moving coordinates from one shape to another through their row-major offsets."""
