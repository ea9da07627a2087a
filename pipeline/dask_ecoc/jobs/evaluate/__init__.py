"""Measure a saved model on labelled rows: accuracy, calibration, mistakes and bounds."""
