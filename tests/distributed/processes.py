"""An in-process runtime that assigns workers to simulated processes, so that data is really exchanged."""

from collections import defaultdict

from prrl.distributed.worker_group import LocalRuntime, LocalWorkerGroup


def simulate_processes(monkeypatch, count):
    def group_by_process(self):
        hosts = defaultdict(dict)
        for rank, worker in enumerate(self.workers):
            hosts[rank % count][rank] = worker
        return LocalWorkerGroup(list(hosts.values()))

    monkeypatch.setattr(LocalWorkerGroup, "group_by_process", group_by_process)
    return LocalRuntime(count)
