"""The state behind a `Completion`, and the work behind its calls: look-up, fold-in, summary."""
