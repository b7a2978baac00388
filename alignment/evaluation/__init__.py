"""Scores of alignments, and a page that shows them."""
