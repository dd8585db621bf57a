"""Conformal thresholds for detectors, kept calibrated from a stream of labelled scores."""

__version__ = "0.1.0"
