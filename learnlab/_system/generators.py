"""The process's global random generators, which a user's code may draw from."""

import contextlib
import random
import sys
from collections.abc import Iterator
from typing import Any

import numpy as np


@contextlib.contextmanager
def seeded_with(number: int, dtype: Any = None) -> Iterator[None]:
    """Seed Python's, NumPy's and PyTorch's generators, and give new tensors any `dtype`, for a while."""
    legacy, torch, number = np.random.mtrand._rand, sys.modules.get("torch"), number % 2**32
    with contextlib.ExitStack() as stack:
        for generator in (torch.default_generator, *torch.cuda.default_generators) if torch else ():
            stack.callback(generator.set_state, generator.get_state())
            generator.manual_seed(number)
        if torch and dtype:
            stack.callback(torch.set_default_dtype, torch.get_default_dtype())
            torch.set_default_dtype(dtype)
        stack.callback(legacy.set_state, legacy.get_state())
        stack.callback(random.setstate, random.getstate())
        legacy.seed(number)
        random.seed(number)
        yield
