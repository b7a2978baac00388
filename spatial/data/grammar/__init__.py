"""Synthetic instructions in open language: random maps, true descriptions and many wordings."""
