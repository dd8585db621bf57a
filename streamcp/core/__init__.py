"""The statistics: columns and times in, values out, with no I/O."""
