"""The `reproduce` command: rows times seeds, trained, scored and written up as tables and pictures."""
