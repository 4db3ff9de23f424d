"""One `reproduce` command: plan the runs, say what they will cost, do those not yet done, and write them up."""

import contextlib
import functools
import shutil
import sys
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

import filelock
import jax

from sp_batik_jax import config as configs
from sp_batik_jax import devices, files
from sp_batik_jax.data import listing, sources
from sp_batik_jax.errors import UserError
from sp_batik_jax.metrics import evaluation
from sp_batik_jax.reproduce import estimate, jobs, paper, plan, plots, results, rows, split, tables, workers
from sp_batik_jax.reproduce.results import Finished, Folder, Results
from sp_batik_jax.reproduce.rows import Row

_SECONDS_BETWEEN_REPORTS = 60


class Request(NamedTuple):
    out: Path
    tables: Mapping[str, Sequence[Row]]
    seeds: Sequence[int]
    budget: plan.Budget
    final: jobs.Final
    held_out: float = 0.0


@contextlib.contextmanager
def _claimed(out: Path) -> Iterator[None]:
    others = (each for each in out.glob("*") if not each.name.startswith("."))
    if not (out / plan.FILE).exists() and (out.is_file() or any(others)):
        raise UserError(f"{out} holds other files; choose an empty or new folder as --out.")
    out.mkdir(parents=True, exist_ok=True)
    lock = filelock.FileLock(out / ".lock", blocking=False)
    try:
        lock.acquire()
    except filelock.Timeout:
        raise UserError(f"Another `reproduce` is working in {out}; stop it, or choose another --out.") from None
    with contextlib.ExitStack() as stack:
        stack.callback(lock.release)
        yield


class Study:
    def __init__(self, request: Request, dataset: sources.Dataset) -> None:
        self.request, self.rows, self.plan = request, rows.distinct(request.tables), plan.Plan(request.out)
        held = split.held_out(dataset, request.held_out) if request.held_out else None
        self.reals = len(dataset.names) - (0 if held is None else int(held.sum()))
        first = self.rows[0].config
        self.final = request.final.settings(first)
        self.final.samples = self.final.samples or self.reals
        for settings in (self.final, *(row.config.eval for row in self.rows)):
            evaluation.require_enough(settings, self.reals, "real images")
        common = request.budget, dataset.fingerprint, request.held_out
        self.folders = self.plan.assign({row.name: plan.settings(row.config, *common) for row in self.rows})
        self.plan.save()
        # Only the best generator outlives a run, so nothing more is kept during it than resuming needs.
        fields: dict[str, object] = {"train.keep_checkpoints": 1, "train.snapshot_every": 0}
        self.held_out = None
        if held is not None:
            training, self.held_out = split.folders(request.out, dataset, request.held_out)
            split.write(dataset, held, (training, self.held_out))
            fields["data.source"] = str(training)
        self.configs = {self.folders[row.name]: configs.override(row.config, fields) for row in self.rows}

    def _task(self, label: str, work: Callable[[], object]) -> workers.Task:
        return workers.Task(label, work, self.request.out / "logs" / f"{label.replace(' ', '-')}.txt")

    def measure(self) -> None:
        """Times whatever the plan has no time for yet."""
        first = next(iter(self.configs.values()))
        every = (self.final, *(config.eval for config in self.configs.values()))
        networks = {name for each in every for name in evaluation.networks(each).values()}
        timings = {
            f"timing {name}": (name, functools.partial(jobs.time_extractor, first, name))
            for name in sorted(networks - self.plan.image_seconds.keys())
        }
        for task, seconds in workers.run([self._task(label, work) for label, (_, work) in timings.items()]):
            self.plan.image_seconds[timings[task.label][0]] = seconds
            self.plan.save()
        # A budget in minutes rests on this timing, so it then runs for longer.
        at_least = min(0.3 + 2 * self.request.budget.minutes, 5.0)
        untimed = {f"timing {name} steps": name for name in self.configs if not self.plan.trainings[name].timing}
        tasks = [
            self._task(label, functools.partial(jobs.time_training, self.configs[name], at_least))
            for label, name in untimed.items()
        ]
        for task, timing in workers.run(tasks):
            self.plan.trainings[untimed[task.label]].timing = timing
            self.plan.save()

    @functools.cached_property
    def jobs(self) -> dict[tuple[str, int], jobs.Job]:
        """By folder and seed. Every row's first seed comes before any row's second, so early tables have every row."""
        found = {}
        for seed in self.request.seeds:
            for name, config in self.configs.items():
                schedule = self.request.budget.schedule(config, self.plan.trainings[name].timing["step_seconds"])
                mirrors = sorted({row.mirror for row in self.rows if self.folders[row.name] == name})
                folder = Folder(self.plan.path(name) / f"seed{seed}")
                settled = configs.validate(configs.override(config, schedule | {"seed": seed}))
                found[name, seed] = jobs.Job(settled, folder, mirrors, self.final, self.held_out)
        return found

    def announce(self) -> None:
        """Prints the cost of what is left, and refuses if the disk can't hold it."""
        costs = {
            key: estimate.remaining(job, self.plan.trainings[key[0]].timing, self.plan.image_seconds, self.reals)
            for key, job in self.jobs.items()
            if not job.is_done()
        }
        width = max(map(len, self.configs))
        for name in self.configs:
            steps = self.jobs[name, self.request.seeds[0]].config.train.steps
            milliseconds = 1000 * self.plan.trainings[name].timing["step_seconds"]
            left = [cost.seconds for (folder, _), cost in costs.items() if folder == name]
            print(
                f"{name:{width}}  {steps:>9,} steps of {milliseconds:8,.1f} ms  "
                f"{len(left)} of {len(self.request.seeds)} runs to do, {results.duration(sum(left, 0.0))}"
            )
        cost, free = estimate.total([*costs.values()], workers.count()), float(shutil.disk_usage(self.request.out).free)
        needed = cost.kept_bytes + cost.working_bytes
        print(
            f"{len(costs)} of {len(self.jobs)} runs to do: about {results.duration(cost.seconds)} on "
            f"{workers.count()} × {jax.devices()[0].device_kind}, plus starting and compiling. They will keep about "
            f"{estimate.size(cost.kept_bytes)}, and need {estimate.size(needed)} of the {estimate.size(free)} free.",
            flush=True,
        )
        if needed > free:
            raise UserError(f"The runs need about {estimate.size(needed)} of disk; free some, or choose another --out.")

    def _results(self, row: Row) -> Results:
        finished, lost = [], []
        for seed in self.request.seeds:
            job = self.jobs[self.folders[row.name], seed]
            record, scores = results.read_record(job.folder.record), job.scores(row.mirror)
            if record and scores:
                asked = {name: value for name, value in scores.items() if name in self.final.metrics}
                kept = {name: value for name, value in scores.items() if name not in configs.METRICS} | asked
                sheet = job.folder.final("samples.png", row.mirror)
                finished.append(Finished(seed, record["history"], record["diverged"], kept, sheet))
            elif record and not record["history"]:
                lost.append(seed)
        changed = row.mirror or self.request.held_out or self.request.budget.minutes or self.request.final.samples
        return Results(row.name, row.mirror, finished, lost, None if changed else paper.scores(row.config))

    def write_up(self) -> str:
        """Writes the tables and pictures of the runs finished so far, and returns the Markdown."""
        by_name = {row.name: self._results(row) for row in self.rows}
        found = {title: [by_name[row.name] for row in each] for title, each in self.request.tables.items()}
        pictures: dict[str, dict[str, bytes]] = {}
        for title, each in found.items():
            if any(row.runs for row in each):
                stem = title.lower().replace(" ", "-")
                curves, samples = plots.curves(title, each), plots.side_by_side(each)
                pictures[title] = {f"{stem}-fid.png": curves, f"{stem}-samples.png": samples}
        source = self.rows[0].config.data.source
        source = source if source.startswith(sources.TFDS_PREFIX) else Path(source).name
        records = [record for job in self.jobs.values() if (record := results.read_record(job.folder.record))]
        used = sorted({sitting["device"] for record in records for sitting in record["run"]["sittings"]})
        summary = (
            f"{sum(job.is_done() for job in self.jobs.values())} of {len(self.jobs)} runs are finished, on "
            f"{self.reals:,} images of `{rows.plain(source)}`. Device: {'; '.join(used)}."
        )
        text = tables.markdown(found, {title: [*each] for title, each in pictures.items()}, summary)
        drawn = {name: content for each in pictures.values() for name, content in each.items()}
        for name, content in (drawn | tables.spreadsheets(found) | {"results.md": text}).items():
            files.write(self.request.out / name, content)
        return text

    def work(self) -> None:
        left = {f"{name} seed {seed}": job for (name, seed), job in self.jobs.items() if not job.is_done()}
        tasks = [self._task(label, job.complete) for label, job in left.items()]
        reported = time.monotonic()
        for done, (task, _) in enumerate(workers.run(tasks), 1):
            print(f"{task.label}: finished ({done} of {len(tasks)})", file=sys.stderr)
            if done < len(tasks) and time.monotonic() - reported > _SECONDS_BETWEEN_REPORTS:
                self.write_up()
                reported = time.monotonic()


def reproduce(request: Request, dry_run: bool = False) -> None:
    devices.set_up()
    config = rows.distinct(request.tables)[0].config
    listing.refuse_inside(request.out, config.data.source)
    with _claimed(request.out):
        study = Study(request, sources.load(config.data.source, config.model.size, config.data.synthetic_count))
        study.measure()
        study.announce()
        if not dry_run:
            study.work()
            print(
                f"\n{study.write_up()}\nThis is {request.out / 'results.md'}; the CSV files and pictures are beside it."
            )
