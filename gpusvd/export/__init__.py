"""Results as tables, files and a report."""
