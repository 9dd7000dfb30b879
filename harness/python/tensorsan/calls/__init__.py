"""The parts of `fuzz calls` that have to be Python. harness/worker/calls calls them."""
