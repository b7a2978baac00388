"""The trellis and the SVM solvers, as pure JAX."""
