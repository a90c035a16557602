"""Quantization and lowering as the hooks of an ExecuTorch `ExportRecipe`, and their callers."""
