"""Data sets as people keep them, streamed and turned into what a model takes."""
