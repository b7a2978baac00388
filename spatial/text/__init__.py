"""From an instruction to what a model reads: words, token ids and word vectors."""
