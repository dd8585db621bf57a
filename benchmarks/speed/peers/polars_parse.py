"""A bound rather than a peer: it imports the given libraries, parses some columns, and ends."""

import importlib
import sys

import polars as pl

path, columns, libraries = sys.argv[1], sys.argv[2].split(","), sys.argv[3:]
for library in libraries:
    importlib.import_module(library)
schema = {"timestamp": pl.Int64, "score": pl.Float64, "label": pl.Int8, "country": pl.Categorical}
print(pl.scan_csv(path, schema=schema, quote_char=None).select(columns).collect().height)
