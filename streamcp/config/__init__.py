"""Typed settings, and the YAML file that they come from."""
