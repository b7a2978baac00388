"""The errors that mean a user's mistake. Apart from `errors`, since the libraries import JAX."""

import alignment
import spatial
from experiments.errors import UsageError

MISTAKES = (UsageError, alignment.InputError, spatial.InputError)
