"""The manual's reference pages, from the code's signatures and docstrings."""
