"""Reading and writing units."""
