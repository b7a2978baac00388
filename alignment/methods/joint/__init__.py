"""A hidden Markov model of which words refer to which events, or to none. See docs/joint.md."""
