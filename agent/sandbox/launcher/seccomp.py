"""System call filters, as tables of rules and the few lines that compile them."""

import errno
import os
import struct

# A rule is (call, verdict, *tests). The first rule whose tests all hold decides, and with none
# the call is allowed. A test (argument, mask, value) holds if `argument & mask == value`.
Test = tuple[int, int, int]
Rule = tuple[str, int, *tuple[Test, ...]]

ALLOW = 0x7FFF0000
ASK_LAUNCHER = 0x7FC00000
FAIL = 0x00050000  # with an errno
DENY = FAIL | errno.EPERM
ABSENT = FAIL | errno.ENOSYS  # programs then fall back on an older call
WHOLE = 0xFFFFFFFF

_CLONE_NEWUSER = 0x10000000
ALWAYS: list[Rule] = [
    # In a user namespace of its own, a command could mount memory that no cap counts.
    ("unshare", DENY, (0, _CLONE_NEWUSER, _CLONE_NEWUSER)),
    ("clone", DENY, (0, _CLONE_NEWUSER, _CLONE_NEWUSER)),
    # Nor would any count these, while no process has them mapped.
    *((call, ABSENT) for call in ("memfd_create", "shmget")),
    # This would fill a disk between two measurements. Programs write the bytes instead.
    ("fallocate", FAIL | errno.EOPNOTSUPP),
    # Filters cannot see what these two are asked to do.
    *((call, ABSENT) for call in ("clone3", "io_uring_setup")),
    # The kernel's keyrings and log are shared with the gateway.
    *((call, DENY) for call in ("add_key", "request_key", "keyctl", "syslog")),
    *((call, DENY) for call in ("bpf", "perf_event_open", "userfaultfd")),
]

_MACHINES = {"x86_64": (0, 0xC000003E), "aarch64": (1, 0xC00000B7)}  # column, AUDIT_ARCH
_NEWEST_KNOWN = 469  # a later call might do what an earlier one is denied
_NUMBERS: dict[str, tuple[int, int | None]] = {
    "add_key": (248, 217),
    "bpf": (321, 280),
    "chmod": (90, None),
    "chown": (92, None),
    "clone": (56, 220),
    "clone3": (435, 435),
    "fallocate": (285, 47),
    "fanotify_init": (300, 262),
    "fchmod": (91, 52),
    "fchmodat": (268, 53),
    "fchmodat2": (452, 452),
    "fchown": (93, 55),
    "fchownat": (260, 54),
    "file_setattr": (469, 469),
    "fremovexattr": (199, 16),
    "fsetxattr": (190, 7),
    "futimesat": (261, None),
    "inotify_add_watch": (254, 27),
    "io_uring_setup": (425, 425),
    "ioprio_set": (251, 30),
    "keyctl": (250, 219),
    "lchown": (94, None),
    "listen": (50, 201),
    "lremovexattr": (198, 15),
    "lsetxattr": (189, 6),
    "memfd_create": (319, 279),
    "mq_open": (240, 180),
    "mq_unlink": (241, 181),
    "msgctl": (71, 187),
    "msgget": (68, 186),
    "msgrcv": (70, 188),
    "msgsnd": (69, 189),
    "perf_event_open": (298, 241),
    "prlimit64": (302, 261),
    "removexattr": (197, 14),
    "removexattrat": (466, 466),
    "request_key": (249, 218),
    "sched_setaffinity": (203, 122),
    "sched_setattr": (314, 274),
    "sched_setparam": (142, 118),
    "sched_setscheduler": (144, 119),
    "seccomp": (317, 277),
    "semctl": (66, 191),
    "semget": (64, 190),
    "semop": (65, 193),
    "semtimedop": (220, 192),
    "sendmmsg": (307, 269),
    "sendmsg": (46, 211),
    "sendto": (44, 206),
    "setpriority": (141, 140),
    "setxattr": (188, 5),
    "setxattrat": (463, 463),
    "shmat": (30, 196),
    "shmctl": (31, 195),
    "shmget": (29, 194),
    "socket": (41, 198),
    "socketpair": (53, 199),
    "syslog": (103, 116),
    "unshare": (272, 97),
    "userfaultfd": (323, 282),
    "utime": (132, None),
    "utimensat": (280, 88),
    "utimes": (235, None),
}

_LOAD, _AND, _IF_EQUAL, _IF_ABOVE, _RETURN = 0x20, 0x54, 0x15, 0x25, 0x06
_NUMBER_AT, _MACHINE_AT, _ARGUMENTS_AT = 0, 4, 16  # in struct seccomp_data


def number(call: str) -> int | None:
    """None if this processor has no such call."""
    return _NUMBERS[call][_machine()[0]]


def program(rules: list[Rule]) -> bytes:
    """Classic BPF. An instruction is (operation, skip if true, skip if false, operand)."""
    code = [
        (_LOAD, 0, 0, _MACHINE_AT),
        (_IF_EQUAL, 0, 2, _machine()[1]),  # 32-bit calls have other numbers
        (_LOAD, 0, 0, _NUMBER_AT),
        (_IF_ABOVE, 0, 1, _NEWEST_KNOWN),
        (_RETURN, 0, 0, ABSENT),
    ]
    for call, verdict, *tests in rules:
        if (wanted := number(call)) is None:
            continue
        checks = [(_NUMBER_AT, WHOLE, wanted)]
        checks += [(_ARGUMENTS_AT + 8 * argument, mask, value) for argument, mask, value in tests]
        for done, (offset, mask, value) in enumerate(checks, 1):
            rest = 3 * (len(checks) - done) + 1
            code += [(_LOAD, 0, 0, offset), (_AND, 0, 0, mask), (_IF_EQUAL, 0, rest, value)]
        code.append((_RETURN, 0, 0, verdict))
    code.append((_RETURN, 0, 0, ALLOW))
    return b"".join(struct.pack("HBBI", *instruction) for instruction in code)


def _machine() -> tuple[int, int]:
    if (name := os.uname().machine) not in _MACHINES:
        raise OSError(errno.ENOSYS, f"the sandbox does not support {name} processors")
    return _MACHINES[name]
