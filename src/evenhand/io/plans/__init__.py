"""Reading and writing plans."""
