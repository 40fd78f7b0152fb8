"""kazoo's locks behind the line protocol of ../peer.rs."""

import sys
import threading
import time
from pathlib import Path
from socketserver import StreamRequestHandler, ThreadingTCPServer

from kazoo.client import KazooClient
from kazoo.exceptions import KazooException
from kazoo.recipe.lock import Lock, ReadLock, WriteLock

KINDS = {"Lock": Lock, "ReadLock": ReadLock, "WriteLock": WriteLock}


def obey(lock: Lock, verb: str, *arguments: str) -> bool:
    if verb == "try":
        return lock.acquire(blocking=False)
    if verb == "acquire":
        return lock.acquire()
    if verb == "release":
        return lock.release()
    if verb == "increment":
        file = Path(arguments[0])
        for _ in range(int(arguments[1])):
            with lock:
                seen = int(file.read_text())
                time.sleep(0.002)
                file.write_text(str(seen + 1))
        return True
    raise ValueError(verb)


def main() -> None:
    client = KazooClient(sys.argv[1], timeout=40)
    client.start(timeout=60)

    class Handler(StreamRequestHandler):
        def handle(self) -> None:
            requests = (line.decode().rstrip("\n").split("\t") for line in self.rfile)
            path, kind, *patterns = next(requests)
            lock = KINDS[kind](client, path, "kazoo", extra_lock_patterns=patterns)
            for words in requests:
                try:
                    reply = "true" if obey(lock, *words) else "false"
                except KazooException as error:
                    reply = type(error).__name__
                self.wfile.write(f"{reply}\n".encode())

    server = ThreadingTCPServer(("127.0.0.1", 0), Handler)
    server.daemon_threads = True
    threading.Thread(target=server.serve_forever, daemon=True).start()
    print(server.server_address[1], flush=True)
    sys.stdin.read()


if __name__ == "__main__":
    main()
