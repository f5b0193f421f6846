"""Reducing rows that are assigned to segments. A maximum is NaN if a member is, and the lowest member wins."""
