"""Usage: python3 scenarios activemq|restante HOST:PORT [PART_OF_A_NAME]

Prints a line of JSON for each scenario and version, with its name, and what it got and wanted.
At the line {"restart": true}, kill the broker, restart it, and answer with a line of HOST:PORT.
"""

import inspect
import json
import logging
import sys
import traceback
from concurrent.futures import ThreadPoolExecutor

import acknowledgements, connections, consumers, errors, headers, queues, replies, restarts, topics, transactions  # noqa: E401,F401
from differences import DIFFERENCES
from stage import DIFFERS, SCENARIOS, Stage

AT_ONCE = 8


class Run:
    """A scenario on one version."""

    def __init__(self, play, version, want, locate):
        self.name, self.want = f"{play.__name__}/{version}", want
        self.restarts = inspect.isgeneratorfunction(play)
        self.stage = Stage(locate, play.__name__, version)
        self.steps = self._steps(play)
        self.got, self.done = None, False

    def _steps(self, play):
        got = play(self.stage)
        return (yield from got) if inspect.isgenerator(got) else got

    def advance(self):
        """Plays up to the restart, or to the end."""
        if self.done:
            return
        try:
            next(self.steps)
            return
        except StopIteration as end:
            self.got = repr(end.value)
        except Exception:
            self.got = traceback.format_exc()
        self.done = True
        self.stage.clear()


def advance_all(scenarios):
    """Scenarios run side by side, and the versions of each in turn."""
    with ThreadPoolExecutor(AT_ONCE) as pool:
        list(pool.map(lambda runs: [run.advance() for run in runs], scenarios))


def main(broker, address, only=""):
    logging.getLogger("stomp.py").disabled = True
    listed = {play.__name__ for play, expected, _ in SCENARIOS if expected is DIFFERS}
    assert listed == set(DIFFERENCES), listed ^ set(DIFFERENCES)

    def locate():
        host, port = address.rsplit(":", 1)
        return host, int(port)

    scenarios = []
    for play, want, versions in SCENARIOS:
        if want is DIFFERS:
            want = getattr(DIFFERENCES[play.__name__], broker)
        if only in play.__name__:
            scenarios.append([Run(play, version, repr(want), locate) for version in versions])
    runs = sum(scenarios, [])

    # The rest come after the kill: KahaDB may fail to replay the deletion of a durable subscription.
    if restarting := [versions for versions in scenarios if versions[0].restarts]:
        advance_all(restarting)
        print(json.dumps({"restart": True}), flush=True)
        address = input()
    advance_all(scenarios)
    for run in runs:
        print(json.dumps({"name": run.name, "got": run.got, "want": run.want}))


if __name__ == "__main__":
    main(*sys.argv[1:])
