"""Have `forking.py` run a program with this process's arguments, folder, environment and streams.

This starts for every command, so it imports nothing that is slow.
"""

import json
import os
import socket
import sys

if __name__ == "__main__":
    request = {"words": sys.argv[1:], "folder": os.getcwd(), "environment": dict(os.environ)}  # noqa: PTH109
    server = socket.socket(fileno=int(os.environ["FORKING_SOCKET"]))
    socket.send_fds(server, [b"\n"], [0, 1, 2])
    server.sendall(json.dumps(request).encode() + b"\n")
    sys.exit(int(server.makefile().readline()))
