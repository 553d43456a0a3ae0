"""Catalogues and maps in, data vectors out.

The entry points are ``density_split.measure_density_split`` and ``two_point.measure_two_point``
for files, and ``map_estimator.MapEstimator`` for many mocks on one footprint.
"""
