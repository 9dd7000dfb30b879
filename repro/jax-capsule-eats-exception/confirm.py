"""Destroying a consumed JAX capsule clears the exception that is being raised.

The destructor asks for the pointer under the name "dltensor", which fails once a consumer has
renamed the capsule. It then clears the error, along with any that was already pending.

Upstream: https://github.com/jax-ml/jax/issues/31271
"""

import sys

import jax.numpy as jnp
import numpy as np


class Lender:
    """Hands a consumer the given capsule."""

    def __init__(self, capsule):
        self.capsule = capsule

    def __dlpack__(self, **options):
        return self.capsule

    def __dlpack_device__(self):
        return (1, 0)


def consumed_capsule_then_error():
    lender = Lender(jnp.arange(3).__dlpack__())
    np.from_dlpack(lender)
    yield vars(lender).pop("capsule")
    raise KeyError("this should reach the caller")


try:
    # The unfinished tuple holds the only reference, and is dropped with the error pending.
    tuple(consumed_capsule_then_error())
except KeyError:
    pass
except SystemError as error:
    print(f"the KeyError was lost: {error}")
    sys.exit(10)
