"""The broker that makes, for a Landlock shell, the system calls that the kernel cannot check.

The launcher acts on its own copy of each argument, so the caller cannot change one after the check.
"""

# ruff: noqa: PTH101, PTH115, PTH123
import contextlib
import ctypes
import errno
import fcntl
import os
import socket
import struct

from . import kernel, seccomp
from .shell import loopback_socket
from .spec import LaunchSpec, is_within

# For each call, which of its arguments are the folder, the path, the new value and the flags.
ATTRIBUTE_CALLS = {
    "chmod": (None, 0, 1, None),
    "fchmod": (0, None, 1, None),
    "fchmodat": (0, 1, 2, None),
    "fchmodat2": (0, 1, 2, 3),
    "utimensat": (0, 1, 2, 3),
}

_RECEIVE, _REPLY, _ADD_DESCRIPTOR = 0xC0502100, 0xC0182101, 0x40182103
_NOTIFICATION = struct.Struct("QIIiIQ6Q")
_AND_REPLY = 2
_AT_FDCWD, _AT_SYMLINK_NOFOLLOW = -100, 0x100
_PATH_MAX, _TWO_TIMESPECS = 4096, 32


def answer(spec: LaunchSpec, requests: int) -> None:
    notification = bytearray(_NOTIFICATION.size)
    try:
        fcntl.ioctl(requests, _RECEIVE, notification)
    except OSError:
        return  # the caller was interrupted or has ended
    request, pid, _, number, _, _, *arguments = _NOTIFICATION.unpack(notification)
    try:
        if number == seccomp.number("socket"):
            _give_socket(requests, request, arguments[1])
            return
        call = next(call for call in ATTRIBUTE_CALLS if seccomp.number(call) == number)
        _set_attribute(spec, pid, call, arguments)
        failure = 0
    except OSError as error:
        failure = error.errno or errno.EPERM
    except OverflowError:
        failure = errno.EFAULT
    with contextlib.suppress(OSError):
        fcntl.ioctl(requests, _REPLY, struct.pack("QqiI", request, 0, -failure, 0))


def _give_socket(requests: int, request: int, kind: int) -> None:
    """Landlock knows ports but not addresses, so the socket itself cannot leave the machine."""
    with loopback_socket() as made:
        made.setblocking(not kind & socket.SOCK_NONBLOCK)
        flags = os.O_CLOEXEC if kind & socket.SOCK_CLOEXEC else 0
        addition = struct.pack("QIIII", request, _AND_REPLY, made.fileno(), 0, flags)
        fcntl.ioctl(requests, _ADD_DESCRIPTOR, addition)


def _set_attribute(spec: LaunchSpec, pid: int, call: str, arguments: list[int]) -> None:
    folder_at, path_at, value_at, flags_at = ATTRIBUTE_CALLS[call]
    folder = _AT_FDCWD if folder_at is None else ctypes.c_int(arguments[folder_at]).value
    address = 0 if path_at is None else arguments[path_at]
    path = os.fsdecode(_read(pid, address, _PATH_MAX).partition(b"\0")[0]) if address else ""
    follow = flags_at is None or not path or not arguments[flags_at] & _AT_SYMLINK_NOFOLLOW
    value = arguments[value_at]
    flags = os.O_PATH if follow else os.O_PATH | os.O_NOFOLLOW
    descriptor = os.open(_as_seen_by(pid, folder, path), flags)
    try:
        pinned = f"/proc/self/fd/{descriptor}"
        if not _is_writable(spec, os.readlink(pinned)):
            raise OSError(errno.EACCES, path)
        if call == "utimensat":
            times = _read(pid, value, _TWO_TIMESPECS).ljust(_TWO_TIMESPECS) if value else None
            kernel.call("utimensat", _AT_FDCWD, pinned.encode(), times, 0)
        else:
            os.chmod(pinned, value & 0o1777)
    finally:
        os.close(descriptor)


def _as_seen_by(pid: int, folder: int, path: str) -> str:
    if path.startswith("/proc/self/"):  # the C library names descriptors this way
        return path.replace("self", str(pid), 1)
    if path.startswith("/"):
        return path
    start = f"/proc/{pid}/cwd" if folder == _AT_FDCWD else f"/proc/{pid}/fd/{folder}"
    return f"{start}/{path}" if path else start


def _is_writable(spec: LaunchSpec, path: str) -> bool:
    related = [
        hidden for hidden in spec.hidden if is_within(path, hidden) or is_within(hidden, path)
    ]
    return any(
        is_within(path, root) and all(is_within(root, hidden) for hidden in related)
        for root in (*spec.writable, spec.scratch)
    )


def _read(pid: int, address: int, size: int) -> bytes:
    with open(f"/proc/{pid}/mem", "rb", buffering=0) as memory:
        return os.pread(memory.fileno(), size, address)
