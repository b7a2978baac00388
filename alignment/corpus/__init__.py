"""Utterances, events and alignments, and the limits on their size."""
