"""Every alert, defined once in PromQL."""
