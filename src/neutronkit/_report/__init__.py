"""What is known about a model file, and how it is shown: as text, JSON or HTML."""
