"""Side-by-side benchmarks. Run them from the checkout: python -m benchmarks.NAME --help."""
