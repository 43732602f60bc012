"""Leads the sandbox's process group, and ends it if the parent dies without cleaning up.

The parent holds the other end of standard input, which the kernel closes even on kill -9.
"""

import os
import shutil
import signal
import sys

if __name__ == "__main__":
    # A group that is orphaned while one member is stopped gets SIGHUP.
    signal.signal(signal.SIGHUP, signal.SIG_IGN)
    sys.stdin.buffer.read()
    group = os.getpid()
    if os.fork():
        os.wait()
    else:
        os.setsid()  # Leave the group, to outlive it and remove its files.
        os.killpg(group, signal.SIGKILL)
        for _ in range(3):  # A dying process may still get a write in.
            shutil.rmtree(sys.argv[1], ignore_errors=True)
