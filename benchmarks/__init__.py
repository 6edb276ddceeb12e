"""fanin's benchmarks. docs/performance.md gives the method, and `python -m benchmarks --help` the options."""
