"""Definitions that exported scripts contain. They are copied as text, and never imported.

A script gets only those that it names, without their annotations. They are written for a stranger
who reads a bug report, and may use nothing but NumPy, the standard library and each other.
"""
