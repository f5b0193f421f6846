"""Exact searches in point clouds. Every back end sums squared differences axis by axis, so all give the same bits."""
