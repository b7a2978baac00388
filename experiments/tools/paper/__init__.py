"""The tables and figures of results that the docs hold."""
