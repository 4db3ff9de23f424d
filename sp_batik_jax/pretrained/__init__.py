"""Frozen networks, as functions of their weights."""
