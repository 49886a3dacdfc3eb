"""Speed, memory and honesty, measured. docs/benchmarks.md has the method and the figures."""
