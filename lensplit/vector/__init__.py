"""Rows, data vectors and cuts: types, with no input or output."""
