"""The benchmarks behind the figures in the docs. Run `make benchmark`; `ARGS=--help` lists the parts."""
