"""Starts the service on the shop's tools, POSTs a goal to it, and shows the streamed run."""

import os
import socket
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import httpx2

PLANFOLD = Path(sys.executable).with_name("planfold")
TOOLS = Path(__file__).with_name("tools.py")


def free_port() -> int:
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return int(listener.getsockname()[1])


def is_ready(url: str) -> bool:
    try:
        return httpx2.get(f"{url}/readyz", timeout=1, trust_env=False).is_success
    except httpx2.TransportError:
        return False


def main(goal: str) -> int:
    port = free_port()
    url = f"http://127.0.0.1:{port}"
    with tempfile.TemporaryDirectory() as folder:
        # The demo leaves no history, and its service is for this one goal.
        where = ["--host", "127.0.0.1", "--port", str(port), "--db", f"sqlite:///{folder}/demo.db"]
        service = subprocess.Popen(
            [PLANFOLD, "serve", "--tools", TOOLS, *where],
            env={**os.environ, "PLANFOLD_API_KEYS": "[]", "PLANFOLD_LOG_LEVEL": "warning"},
        )
        try:
            while not is_ready(url):
                if service.poll() is not None:
                    return service.returncode
                time.sleep(0.2)
            print(f"\nPOST {url}/v1/runs\n{goal}\n", flush=True)
            return subprocess.run([PLANFOLD, "run", "--url", url, "--", goal]).returncode
        except KeyboardInterrupt:
            return 1
        finally:
            service.terminate()
            service.wait()


if __name__ == "__main__":
    sys.exit(main(sys.argv[1]))
