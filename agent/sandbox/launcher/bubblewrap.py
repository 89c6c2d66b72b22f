"""The bubblewrap sandbox, which confines a command in namespaces of its own."""

# ruff: noqa: PTH120, PTH123
import contextlib
import fcntl
import os
import resource

from . import kernel, seccomp
from .shell import Shell, open_proxy
from .spec import LaunchSpec, is_within

_PROXY_PORT = 3128
_NS_GET_USERNS = 0xB701
_CLONE_NEWNS = 0x20000
_MS_RDONLY, _MS_REMOUNT, _MS_BIND, _MS_REC, _MS_SLAVE = 1, 1 << 5, 1 << 12, 1 << 14, 1 << 19


class BubblewrapShell(Shell):
    """A command that runs under bubblewrap."""

    def __init__(self, spec: LaunchSpec) -> None:
        if not spec.bubblewrap:
            raise OSError(0, "bubblewrap is not installed")
        super().__init__(spec)
        self.environment["TMPDIR"] = "/tmp"
        if spec.network:
            self.use_proxy(_PROXY_PORT)
        self._info, self._info_writer = os.pipe()
        self._block, self._release = os.pipe()

    def start(self) -> None:
        super().start()
        os.close(self._info_writer)
        with open(self._info) as info:
            reported = info.read().partition('"child-pid":')[2]
        if reported:  # else bubblewrap has failed, and printed why
            with contextlib.suppress(ProcessLookupError, FileNotFoundError):
                self._prepare(int(reported.replace(",", " ").split()[0]))
        os.close(self._release)

    def _prepare(self, first_process: int) -> None:
        # Set from here, the limit counts this sandbox's processes and not all of the user's.
        with contextlib.suppress(PermissionError):  # the limit is lower already
            resource.prlimit(first_process, resource.RLIMIT_NPROC, (self.spec.max_processes,) * 2)
        if self.spec.network:
            network = os.open(f"/proc/{first_process}/ns/net", os.O_RDONLY)
            if os.getuid() != 0:  # only in its owner's namespace may others enter a network
                kernel.call("setns", fcntl.ioctl(network, _NS_GET_USERNS), 0)
            kernel.call("setns", network, 0)
            open_proxy(_PROXY_PORT)

    def confine(self) -> list[str]:
        if os.getuid() == 0:
            _protect_devices()
        rules, writing = os.pipe()  # portable builds of Python have no `memfd_create`
        os.write(writing, seccomp.program(seccomp.ALWAYS))
        os.close(writing)
        argv = [self.spec.bubblewrap, "--unshare-all", "--die-with-parent", "--cap-drop", "ALL"]
        passed = {"--info-fd": self._info_writer, "--block-fd": self._block, "--seccomp": rules}
        for option, descriptor in passed.items():
            os.set_inheritable(descriptor, True)
            argv += [option, str(descriptor)]
        return [*argv, *_mounts(self.spec), "--chdir", self.spec.folder, "--", *self.spec.argv]


def _protect_devices() -> None:
    """bubblewrap lends the host's own /dev/null and the like, whose modes root could change."""
    with contextlib.suppress(OSError):  # a container's root may not, and has devices of its own
        kernel.call("unshare", _CLONE_NEWNS)
        kernel.call("mount", None, b"/", None, _MS_REC | _MS_SLAVE, None)
        kernel.call("mount", None, b"/dev", None, _MS_REMOUNT | _MS_BIND | _MS_RDONLY, None)


def _mounts(spec: LaunchSpec) -> list[str]:
    binds = dict.fromkeys(spec.readable, "--ro-bind") | dict.fromkeys(spec.writable, "--bind")
    for above in spec.hidden:
        # A mount point cannot be renamed, so the home cannot be moved out from under its cover.
        while (above := os.path.dirname(above)) != "/":
            if any(is_within(above, path) for path in spec.writable):
                binds[above] = "--bind"
    mounts = {"/tmp": ["--bind", spec.scratch]}
    mounts |= {path: [option, path] for path, option in binds.items()}
    mounts |= {"/proc": ["--proc"], "/dev": ["--dev"], "/dev/shm": ["--bind", spec.scratch]}
    mounts |= {path: ["--tmpfs"] for path in spec.hidden}
    for name, real in spec.links.items():
        parent = max((path for path in mounts if is_within(name, path)), key=len, default="")
        if parent not in binds and parent != name:  # else the host's own link is in view
            mounts[name] = ["--symlink", real]
    argv = [word for path in sorted(mounts, key=len) for word in (*mounts[path], path)]
    # These live in memory, where no cap would count what is written, or in the host's kernel.
    for path in {*spec.hidden, "/dev", "/proc", "/"} - binds.keys():
        argv += ["--remount-ro", path]
    return argv
