"""From a model file to C sources for a board, with no torch import."""
