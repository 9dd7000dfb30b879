def touch(value, depth=0):
    """Reads every element of every array in `value`."""
    if hasattr(value, "tolist"):
        value.tolist()
    elif depth < 3:
        members = value if isinstance(value, dict) else getattr(value, "__dict__", {})
        for member in value if isinstance(value, tuple | list) else members.values():
            touch(member, depth + 1)
