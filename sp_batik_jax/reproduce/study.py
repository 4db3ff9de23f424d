"""One `reproduce` command: plan the runs, say what they will cost, do those not yet done, and write them up."""

import collections
import functools
import shutil
import sys
import time
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

import jax

from sp_batik_jax import config as configs
from sp_batik_jax import files
from sp_batik_jax.data import listing, sources
from sp_batik_jax.errors import UserError
from sp_batik_jax.metrics import evaluation
from sp_batik_jax.reproduce import dispatch, estimate, jobs, paper, plan, plots, results, rows, split, tables
from sp_batik_jax.reproduce.results import Finished, Folder, Results
from sp_batik_jax.reproduce.rows import Row

_SECONDS_BETWEEN_REPORTS = 60


class Request(NamedTuple):
    """What the command was asked for."""

    out: Path
    tables: Mapping[str, Sequence[Row]]
    seeds: Sequence[int]
    budget: plan.Budget
    final: jobs.Final
    held_out: float = 0.0


class Study:
    """A request's runs in their folder, whether done or still to do."""

    def __init__(self, request: Request, dataset: sources.Dataset) -> None:
        self.request, self.rows, self.plan = request, rows.distinct(request.tables), plan.Plan(request.out)
        self.logs = request.out / "logs"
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

    def _measure_extractors(self) -> None:
        first = next(iter(self.configs.values()))
        every = (self.final, *(config.eval for config in self.configs.values()))
        names = {name for each in every for name in evaluation.networks(each).values()} - {*self.plan.image_seconds}
        tasks = {f"timing {name}": functools.partial(jobs.time_extractor, first, name) for name in sorted(names)}
        for label, seconds in dispatch.run(tasks, self.logs):
            self.plan.image_seconds[label.removeprefix("timing ")] = seconds
            self.plan.save()

    def _measure_steps(self, names: Iterable[str], timed: bool) -> None:
        """Once for each distinct program. Timing compiles the step, which checking alone does not."""
        # A budget in minutes rests on this timing, so it then runs for longer.
        at_least = min(0.3 + 2 * self.request.budget.minutes, 5.0) if timed else 0.0
        alike = collections.defaultdict(list)
        for name in names:
            if ("step_seconds" if timed else "state_bytes") not in self.plan.trainings[name]["timing"]:
                alike[plan.program(self.configs[name])].append(name)
        groups = {f"{'timing' if timed else 'checking'} {each[0]} steps": each for each in alike.values()}
        tasks = {
            label: functools.partial(jobs.time_training, self.configs[each[0]], at_least)
            for label, each in groups.items()
        }
        for label, timing in dispatch.run(tasks, self.logs):
            for name in groups[label]:
                self.plan.trainings[name]["timing"] = timing
            self.plan.save()

    def measure(self, dry_run: bool) -> None:
        """Checks and sizes the runs still to do. Steps are timed only for a dry run or a budget in minutes."""
        if self.request.budget.minutes:
            self._measure_steps(self.configs, timed=True)
        if left := [name for (name, _), job in self.jobs.items() if not job.is_done()]:
            self._measure_steps(dict.fromkeys(left), timed=dry_run)
            self._measure_extractors()

    @functools.cached_property
    def jobs(self) -> dict[tuple[str, int], jobs.Job]:
        """By folder and seed. Every row's first seed comes before any row's second, so early tables have every row."""
        found = {}
        for seed in self.request.seeds:
            for name, config in self.configs.items():
                step_seconds = self.plan.trainings[name]["timing"].get("step_seconds", 0.0)
                schedule = self.request.budget.schedule(config, step_seconds)
                mirrors = sorted({row.mirror for row in self.rows if self.folders[row.name] == name})
                folder = Folder(self.plan.path(name) / f"seed{seed}")
                settled = configs.validate(configs.override(config, schedule | {"seed": seed}))
                plan.require_planned(folder, settled, self.request.budget, jobs.dataset(config).fingerprint)
                found[name, seed] = jobs.Job(settled, folder, mirrors, self.final, self.held_out)
        return found

    def announce(self) -> None:
        """Prints the cost of what is left, and refuses if the disk can't hold it."""
        costs = {
            key: estimate.remaining(job, self.plan.trainings[key[0]]["timing"], self.plan.image_seconds, self.reals)
            for key, job in self.jobs.items()
            if not job.is_done()
        }
        width = max(map(len, self.configs))
        for name in self.configs:
            steps = self.jobs[name, self.request.seeds[0]].config.train.steps
            left = [cost.seconds for (folder, _), cost in costs.items() if folder == name]
            if seconds := self.plan.trainings[name]["timing"].get("step_seconds"):
                print(
                    f"{name:{width}}  {steps:>9,} steps of {1000 * seconds:8,.1f} ms  "
                    f"{len(left)} of {len(self.request.seeds)} runs to do, {results.duration(sum(left, 0.0))}"
                )
        cost = estimate.total([*costs.values()], dispatch.count())
        free = float(shutil.disk_usage(self.request.out).free)
        needed = cost.kept_bytes + cost.working_bytes
        how_long = f": about {results.duration(cost.seconds)} plus starting and compiling," if cost.seconds > 0 else ""
        print(
            f"{len(costs)} of {len(self.jobs)} runs to do{how_long} on {dispatch.count()} × "
            f"{jax.devices()[0].device_kind}. They will keep about {estimate.size(cost.kept_bytes)}, and need "
            f"{estimate.size(needed)} of the {estimate.size(free)} free.",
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
        published = None if changed else paper.scores(row.config)
        return Results(row.name, row.mirror, finished, lost, published, configs.flatten(row.config))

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
        """Does the runs that are left, writing up those finished now and then."""
        tasks = {f"{name} seed {seed}": job.complete for (name, seed), job in self.jobs.items() if not job.is_done()}
        began = reported = time.monotonic()
        for done, (label, _) in enumerate(dispatch.run(tasks, self.logs), 1):
            to_go = results.duration((time.monotonic() - began) * (len(tasks) / done - 1))
            print(f"{label}: finished ({done} of {len(tasks)}, about {to_go} to go)", file=sys.stderr)
            if done < len(tasks) and time.monotonic() - reported > _SECONDS_BETWEEN_REPORTS:
                self.write_up()
                reported = time.monotonic()


def reproduce(request: Request, dry_run: bool = False) -> None:
    """Carries out a request, or with `dry_run` only says what that would take."""
    out, config = files.expanded(request.out), rows.distinct(request.tables)[0].config
    listing.refuse_inside(out, config.data.source)
    others = (each for each in out.glob("*") if not each.name.startswith(".") and each.name != "runs")
    if not (out / plan.FILE).exists() and (out.is_file() or any(others)):
        raise UserError(f"{out} holds other files; choose an empty or new folder as --out.")
    out.mkdir(parents=True, exist_ok=True)
    with files.locked(out / ".lock", f"Another `reproduce` is working in {out}; stop it, or choose another --out."):
        jobs.forget()
        study = Study(request._replace(out=out), jobs.dataset(config))
        study.measure(dry_run)
        study.announce()
        if not dry_run:
            study.work()
            print(f"\n{study.write_up()}\nThis is {out / 'results.md'}; the CSV files and pictures are beside it.")
