"""Typed table → encoded matrix."""
