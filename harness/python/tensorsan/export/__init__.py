"""Turns the transcript of a failing run into source code, for reports and for `tensorsan export`.

Nothing here knows what an operation does. A call into an adapter is shown by inlining the method
that ran, and tensorsan's own C++ runtime is replaced by the definitions in `standalone`.
"""


class Unsupported(Exception):
    """No source code can be written. The message is a clause for the report."""
