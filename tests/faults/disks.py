"""Disks that can be made full, without filling the machine's own."""

import os
import resource
import subprocess
from contextlib import contextmanager, suppress

import psutil


@contextmanager
def small_disk(folder):
    """Gives whether a tmpfs could be mounted there. If not, the folder is an ordinary one."""
    folder.mkdir()
    command = ["mount", "-t", "tmpfs", "-o", "size=128m,mode=755", "tmpfs", folder]
    is_mounted = subprocess.run(command, capture_output=True, check=False).returncode == 0
    try:
        yield is_mounted
    finally:
        if is_mounted:
            subprocess.run(["umount", "--lazy", folder], check=True)


@contextmanager
def filled(disk, spare):
    """Leaves `spare` bytes free."""
    assert disk.is_mount(), "only a small disk may be filled"
    ballast = disk / "ballast"
    with ballast.open("wb", buffering=0) as file:
        with suppress(OSError):  # others write too, so the room that is left shows only by running out of it
            while True:
                file.write(bytes(1 << 20))
        file.truncate(max(0, os.fstat(file.fileno()).st_size - spare))
    try:
        yield
    finally:
        ballast.unlink()


@contextmanager
def files_limited(processes, size):
    """No file of theirs can grow past `size` bytes. `processes` is asked again, for those forked since."""

    def limit(soft):
        for each in processes():
            with suppress(psutil.NoSuchProcess):
                each.rlimit(resource.RLIMIT_FSIZE, (soft, hard))

    usual, hard = resource.getrlimit(resource.RLIMIT_FSIZE)
    limit(size)
    try:
        yield
    finally:
        limit(usual)
        limit(usual)  # one may have been forked in the middle of the first pass
