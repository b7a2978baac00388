"""What groundlab is timed against. These modules need the `bench` extra, and import no JAX."""
