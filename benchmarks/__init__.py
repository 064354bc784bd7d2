"""Side-by-side timings. `python -m benchmarks --help` lists them; docs/speed.md has the method."""
