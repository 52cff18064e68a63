"""Encoded matrix → trained members. Start reading at `fitting.py`."""
