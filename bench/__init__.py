"""The benchmarks. `scripts/bench` builds what they need and runs them."""
