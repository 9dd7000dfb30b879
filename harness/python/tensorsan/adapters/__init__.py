"""The adapters that ship with tensorsan."""
