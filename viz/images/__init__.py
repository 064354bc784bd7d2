"""Pictures in and out: files, samples, sizes."""
