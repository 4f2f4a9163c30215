"""The valid plan nearest a centroid."""
