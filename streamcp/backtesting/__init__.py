"""A file replayed through the service's own engine, on the file's clock, beside two baselines."""
