"""One `quotagate serve` under test."""

import json
import signal

from prometheus_client.parser import text_string_to_metric_families

from quotagate.sandbox.serve import Serve


class Replica(Serve):
    def logs(self):
        return self.process.output()

    def kill(self):
        """kill -9."""
        self.process.kill()

    def stop(self):
        """SIGTERM. Returns the exit status."""
        self.process.signal(signal.SIGTERM)
        return self.process.wait(60)

    def pause(self):
        self.process.signal(signal.SIGSTOP)

    def resume(self):
        self.process.signal(signal.SIGCONT)

    def restart(self, *more_flags, wait=True):
        """kill -9 if it runs, then start again on the same ports."""
        self.process.command += more_flags
        self.process.restart()
        if wait:
            self.wait_ready()

    def ready(self):
        return self.http.serves("/readyz")

    def get(self, path):
        status, body = self.http.request("GET", path)
        assert status == 200, f"GET {path}: {status} {body!r}"
        return body.decode()

    def json(self, path):
        return json.loads(self.get(path))

    def metric(self, sample, /, **labels):
        """The sum of the samples that have these labels, or None if there is none."""
        values = [
            each.value
            for family in text_string_to_metric_families(self.get("/metrics"))
            for each in family.samples
            if each.name == sample and labels.items() <= each.labels.items()
        ]
        return sum(values) if values else None
