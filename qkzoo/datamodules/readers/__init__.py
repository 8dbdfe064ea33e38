"""Gets samples out of files: tables, images, NumPy archives, downloads and their cache."""
