"""The process's state that an optimizer reads: random generators, the default dtype, the process group."""

import contextlib
import os
import socket
import sys
import weakref
from typing import ClassVar
from unittest import mock

import numpy as np
import torch
import torch.distributed

from learnlab._system.generators import seeded_with

_ALONE = {"RANK": "0", "LOCAL_RANK": "0", "WORLD_SIZE": "1"}  # as torchrun would set them


def seeded(seed: int, step: int, like: torch.Tensor) -> contextlib.AbstractContextManager[None]:
    """Make random numbers depend on the seed and the step, and new tensors have `like`'s dtype."""
    return seeded_with(int(np.random.SeedSequence([seed, step + 1]).generate_state(1)[0]), like.dtype)


class GroupOfOne:
    """While any of these lives, `torch.distributed` has a process group that holds this process alone."""

    _living: ClassVar["weakref.WeakSet[GroupOfOne]"] = weakref.WeakSet()

    @classmethod
    def joined(cls) -> "GroupOfOne":
        for group in cls._living:
            return group
        cls._living.add(group := cls())
        stack = contextlib.ExitStack()
        for name in _ALONE.keys() - os.environ.keys():
            os.environ[name] = _ALONE[name]
            stack.callback(os.environ.pop, name, None)
        if not torch.distributed.is_initialized():
            loopback = mock.patch.dict(os.environ, GLOO_SOCKET_IFNAME=socket.if_indextoname(1))
            with loopback, mock.patch.object(sys, "excepthook", sys.excepthook):  # which it would replace
                store = torch.distributed.HashStore()
                torch.distributed.init_process_group("gloo", store=store, rank=0, world_size=1)
            stack.callback(torch.distributed.destroy_process_group)
        weakref.finalize(group, stack.close)
        return group
