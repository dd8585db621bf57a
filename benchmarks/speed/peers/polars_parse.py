"""A bound rather than a peer: it imports the given libraries, parses some columns, and ends.

It also marks rows with too few or too many cells, which Polars would pass over in silence.
"""

import importlib
import sys

import polars as pl

path, columns, libraries = sys.argv[1], sys.argv[2].split(","), sys.argv[3:]
for library in libraries:
    importlib.import_module(library)
kinds = {"timestamp": pl.Int64, "score": pl.Float64, "label": pl.Int8, "country": pl.Categorical}
schema = {name: kind if name in columns else pl.String for name, kind in kinds.items()}
rows = pl.scan_csv(
    path,
    has_header=False,
    skip_lines=1,
    schema=schema | {"surplus": pl.String},
    quote_char=None,
    missing_columns="insert",
)
marks = {"short": pl.col("country").is_null(), "long": pl.col("surplus").is_not_null()}
print(rows.select(*columns, **marks).collect().height)
