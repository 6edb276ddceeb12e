"""Forks with a SyncClient in use, as a preforking web server does. The parent closes before the child is done."""

import os
import sys
import threading
import warnings

from fanin import SyncClient, Workflow

warnings.filterwarnings("ignore", "This process .* is multi-threaded")
url, namespace = sys.argv[1:]
approval = Workflow("approval")
approval.wait_for("approve")
client = SyncClient(url, namespace=namespace, workflows=[approval])
run = client.start(approval, id="parent")
endings = []
waiters = [
    threading.Thread(target=lambda: endings.append(run.wait(60).status)),
    threading.Thread(target=lambda: endings.append([*run.events()][-1].status)),
]
for waiter in waiters:
    waiter.start()
run.state()
(hear_child, tell_parent), (hear_parent, tell_child) = os.pipe(), os.pipe()

if (child := os.fork()) == 0:
    client.start(approval, id="child-early")
    os.write(tell_parent, b".")
    os.close(tell_child)
    os.read(hear_parent, 1)
    client.start(approval, id="child-late")
    os._exit(0)

os.close(tell_parent)
os.read(hear_child, 1)
run.cancel()
for waiter in waiters:
    waiter.join()
client.close()
os.write(tell_child, b".")
assert os.waitpid(child, 0)[1] == 0
assert endings == ["cancelled", "cancelled"]
print(*sorted(summary.id for summary in client.list_runs()))
