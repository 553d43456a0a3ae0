"""Readers and writers, and the definition of row labels, order and cuts."""
