"""What the master tells clients about jobs and nodes."""

from collections import defaultdict
from dataclasses import dataclass

from msgspec.structs import replace

from framework.journal.records import Journal
from framework.plan import Evidence
from framework.protocol.messages import Envelope, Epoch, Peer, Reply, Send, Watch
from framework.protocol.orders import Printed
from framework.protocol.printed import Tail
from framework.roles.followers import Followers
from framework.roles.store import StoreService
from framework.tracker.tracker import JobsTracker
from framework.views import LAST_OUTPUT, ClusterView, JobView, NodeView, Update

WATCH_S = 0.1
OUTPUT_LINGER_S = 5.0  # Clients get this long to read an ended job's output, as the journal has only its end.
EVIDENCE_JOBS = 16


@dataclass(eq=False, slots=True)
class _Watcher:
    """A client's request for news of a job (a Watch) that has yet to be answered."""

    due_at: float
    request: Envelope
    watch: Watch


@dataclass(eq=False)
class StatusService:
    """Answers clients' questions about jobs and nodes, and holds what tasks have printed."""

    _me: Peer
    _epoch: Epoch
    _tracker: JobsTracker
    _journal: Journal
    _followers: Followers
    _store: StoreService
    dashboard: str = ""

    def __post_init__(self) -> None:
        self._output: defaultdict[str, Tail] = defaultdict(Tail)
        self._output_expires: dict[str, float] = {}
        self._ending: dict[str, JobView] = {}  # ended, but not yet safe on every backup
        self._evidence: dict[str, Evidence] = {}  # of the last jobs to fail, with what the journal leaves out
        self._watchers: list[_Watcher] = []

    def reply(self, request: Envelope, reply: Reply) -> Send:
        """Return a reply, addressed to the sender of the request."""
        return Send(request.sender.address, Envelope(self._me, self._epoch, reply, number=request.number))

    def printed(self, printed: Printed) -> None:
        """Add to the output of a running job."""
        if printed.job in self._tracker.jobs:
            self._output[printed.job].add(printed.output)

    def job_ending(self, view: JobView, now: float) -> bytes:
        """Note that a job has ended, and return the output to store with it.

        Clients see it as running until `job_ended`.
        """
        self._ending[view.id] = replace(view, state="running", attempts=(), evidence=None)
        if view.evidence:
            self._evidence = dict([*self._evidence.items(), (view.id, view.evidence)][-EVIDENCE_JOBS:])
        self._output_expires[view.id] = now + OUTPUT_LINGER_S
        return self._output[view.id].for_history()

    def job_ended(self, job: str) -> list[Send]:
        """Tell a job's watchers of its end, now that the journal has that safely."""
        self._ending.pop(job, None)
        for watcher in self._watchers:
            if watcher.watch.job == job:
                watcher.due_at = 0
        return self._answer_watchers(0)

    def watch(self, envelope: Envelope, watch: Watch, now: float) -> list[Send]:
        """Answer a Watch, at once or when it falls due."""
        running = watch.job in self._tracker.jobs or watch.job in self._ending
        due_at = now + WATCH_S if watch.wait and running else now
        self._watchers.append(_Watcher(due_at, envelope, watch))
        return self._answer_watchers(now)

    def tick(self, now: float) -> list[Send]:
        """Let go of old output, and answer the watchers that are due."""
        for job in [job for job, expires in self._output_expires.items() if now > expires]:
            del self._output_expires[job]
            self._output.pop(job, None)
        return self._answer_watchers(now)

    def _answer_watchers(self, now: float) -> list[Send]:
        due = [watcher for watcher in self._watchers if watcher.due_at <= now]
        self._watchers = [watcher for watcher in self._watchers if watcher.due_at > now]
        return [self.reply(watcher.request, Reply(self.update(watcher.watch))) for watcher in due]

    def update(self, watch: Watch) -> Update | None:
        """Return how a job stands, running or ended, or None if it is not known."""
        tail, workers = self._output.get(watch.job, Tail()), self._tracker.workers
        addresses: tuple[str, ...] = ()
        if job := self._tracker.jobs.get(watch.job):
            view = job.view(attempts=watch.attempts)
            addresses = tuple(workers[worker].address for worker in job.workers)
        elif watch.job in self._ending:
            view = self._ending[watch.job]
        elif ended := self._journal.ended(watch.job):
            view = ended.view if watch.attempts else replace(ended.view, attempts=())
            if view.evidence and watch.job in self._evidence:
                view = replace(view, evidence=self._evidence[watch.job])
            # If this master holds none of the output, a client that has had none gets the journal's.
            if not tail.cursor and watch.cursor <= 0:
                tail.add(ended.output)
        elif state := self._journal.state(watch.job):
            error = "Its details have left the history." if state == "failed" else ""
            view = JobView(watch.job, "", state, 0, error=error, expired=True)
        else:
            return None
        slots = sum(worker.slots for worker in workers.values())
        output = tail.for_history() if watch.cursor == LAST_OUTPUT else tail.since(watch.cursor)
        return Update(view, output, tail.cursor, addresses, slots)

    def cluster(self, *, jobs: bool = True) -> ClusterView:
        """Return a view of the nodes, and with `jobs` of the jobs too."""

        def node(peer: Peer, gauges: dict[str, int]) -> NodeView:
            view = NodeView(peer.id, peer.pid, peer.host, peer.address, gauges=gauges)
            worker = self._tracker.workers.get(peer.id)
            if worker is None:
                return view
            return replace(
                view,
                slots=worker.slots,
                resources=worker.resources,
                running=len(worker.running),
                draining=worker.draining,
                fault=worker.fault,
            )

        views = {}
        if jobs:
            running = {id_: job.view() for id_, job in self._tracker.jobs.items()}
            views = self._journal.history | self._ending | running
        # A list is asked for often, so it omits the descriptor, and the outcome, which grows with the parts.
        listed = (replace(view, outcome=b"", descriptor=b"") for view in views.values())
        return ClusterView(
            master=replace(node(self._me, self._store.catalogue.gauges()), dashboard=self.dashboard),
            epoch=self._epoch[0],
            backups=tuple(node(f.peer, f.gauges) for f in self._followers.backups.values()),
            workers=tuple(node(f.peer, f.gauges) for f in self._followers.workers.values()),
            jobs=tuple(sorted(listed, key=lambda view: view.submitted_at)),
            members_away=tuple(self._store.away()),
            store_warning=self._store.warning(),
            store_usable=self._store.has_quorum(),
        )
