"""False-alarm rates, drift delays and biased labels, beside the libraries one could use instead."""
