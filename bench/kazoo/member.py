"""One member of a SetPartitioner: member.py SERVERS PATH NAME PARTS TIMEOUT.

It prints "ready", joins at the first line of input, and leaves when input ends.
In between it prints "took" or "gave", the time in nanoseconds, and the parts.
"""

import sys
import threading
import time

from kazoo.client import KazooClient

servers, path, name, parts, timeout = sys.argv[1:]
client = KazooClient(servers, timeout=float(timeout))
client.start()
client.delete(client.create(path + "-warm-", ephemeral=True, sequence=True))
print("ready", flush=True)
sys.stdin.readline()

changed, leaving = threading.Event(), threading.Event()


def await_end_of_input():
    sys.stdin.read()
    leaving.set()
    changed.set()


threading.Thread(target=await_end_of_input, daemon=True).start()
# By default it waits 30 s for the members to settle. For one change, no wait is best.
partitioner = client.SetPartitioner(
    path, range(int(parts)), identifier=name, time_boundary=0, state_change_event=changed
)
held = []
while True:
    changed.clear()
    leave, release = leaving.is_set(), partitioner.release
    if partitioner.failed:
        sys.exit("the partitioner failed")
    if held and (leave or release):
        print("gave", time.time_ns(), *held, flush=True)
        held = []
    if leave:
        break
    if release:
        partitioner.release_set()
    elif partitioner.acquired and not held:
        held = list(partitioner)
        print("took", time.time_ns(), *held, flush=True)
    changed.wait()
# Closing the session frees every lock with one write, which is faster than finish.
client.stop()
