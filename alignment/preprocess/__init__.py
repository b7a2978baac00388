"""From a corpus to scenes: words, name matches, clock offsets and candidates."""
