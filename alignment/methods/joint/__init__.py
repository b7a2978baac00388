"""One model of which words refer to which events, or to none, fitted by EM on timestamps alone.

`method` is the place to start. It uses `lexicon` and `encoding` for arrays, `splits` for where
fragments may begin, and `model` for the trellis and its updates. `templates` and `commentary` turn
it around, to write commentary for a log.
"""
