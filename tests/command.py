"""Runs the command line as a user would, and watches its processes and sockets."""

import ipaddress
import os
import subprocess
import sys
import tempfile
import time
from contextlib import suppress
from dataclasses import dataclass, field

import psutil


@dataclass
class Ran:
    status: int = -1
    out: str = ""
    err: str = ""
    addresses: set = field(default_factory=set)  # that its processes listened on or connected to
    processes: set = field(default_factory=set)
    ended_at: float = 0.0  # by time.monotonic

    def left_behind(self):
        _, alive = psutil.wait_procs(self.processes, timeout=10)
        return [process for process in alive if process.status() != psutil.STATUS_ZOMBIE]


def _address(endpoint):
    address = ipaddress.ip_address(endpoint.ip)
    return getattr(address, "ipv4_mapped", None) or address


def convdoc(*arguments, each_second=None, **environment):
    ran = Ran()
    command = [sys.executable, "-m", "convdoc", *map(str, arguments)]
    environment = {k: v for k, v in os.environ.items() if not k.startswith("RAY_")} | environment
    with tempfile.TemporaryFile("w+") as out, tempfile.TemporaryFile("w+") as err:
        process = psutil.Popen(
            command, stdout=out, stderr=err, stdin=subprocess.DEVNULL, env=environment
        )
        try:
            while process.poll() is None:
                with suppress(psutil.Error):
                    family = [process, *process.children(recursive=True)]
                    ran.processes.update(family[1:])
                    for socket in psutil.net_connections("tcp"):
                        if socket.pid in {member.pid for member in family}:
                            ran.addresses.add(_address(socket.raddr or socket.laddr))
                if each_second:
                    each_second(process)
                with suppress(psutil.TimeoutExpired):
                    process.wait(1)
        finally:
            with suppress(psutil.Error):
                process.kill()
        ran.ended_at = time.monotonic()
        out.seek(0)
        err.seek(0)
        ran.status, ran.out, ran.err = process.returncode, out.read(), err.read()
    return ran
