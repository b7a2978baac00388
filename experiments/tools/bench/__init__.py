"""Times groundlab against its peers, and against itself at ten times the size.

`suite` lists the benchmarks and `measuring` times them. docs/performance.md has the figures.
"""
