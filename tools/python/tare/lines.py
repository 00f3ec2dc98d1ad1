"""Telling the user's code from that of libraries."""

import functools
import os
import sys
import sysconfig
from types import FrameType

_OWN_FOLDER = os.path.dirname(__file__) + os.sep
_STANDARD_LIBRARY = sysconfig.get_path("stdlib") + os.sep


@functools.cache
def is_tares(file: str) -> bool:
    return file.startswith(_OWN_FOLDER)


@functools.cache
def is_users(file: str) -> bool:
    in_package = "site-packages" in file or "dist-packages" in file
    return not (in_package or is_tares(file) or file.startswith((_STANDARD_LIBRARY, "<frozen", "<eval_with_key")))


def clear_tares_frames(error: BaseException) -> None:
    """They hold an op's tensors, which a real error does not keep alive. The frame that has caught it is left."""
    entry = error.__traceback__
    while entry is not None and (entry := entry.tb_next) is not None:
        file = entry.tb_frame.f_code.co_filename
        if is_tares(file) or file.endswith("_ops.py") and not is_users(file):
            entry.tb_frame.clear()


def users_line() -> tuple[str, int]:
    """The innermost line of the user's that is running, or else the outermost of any."""
    frame: FrameType = sys._getframe(1)
    while not is_users(frame.f_code.co_filename) and frame.f_back is not None:
        frame = frame.f_back
    return frame.f_code.co_filename, frame.f_lineno or 0
