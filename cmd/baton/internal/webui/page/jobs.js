// The table of all jobs, and the runs of one.

import { el, withAttributes } from "./dom.js";
import { count, duration, millisecondsBetween, relative } from "./format.js";
import { STALE_MS, ageOf, explanation, faint, moment, nameLink, noteOn, owner, section, stamp, table } from "./parts.js";

/** @import {Job, Run, Screen} from "./types.js" */

const HEADINGS = ["Job", "Last run", "Last success", "Next tick"];

/** @type {Record<string, string>} Each outcome has a sign, for those who cannot tell the colours apart. */
const SIGNS = { succeeded: "✓", failed: "✕", died: "!", running: "…" };

/** @param {Screen} screen */
export function jobsSection(screen) {
  const { jobs } = screen;
  if (jobs.total === 0) return undefined;
  const totals = count(jobs.matching, "job") + (screen.troubled ? `, ${screen.troubled} in trouble` : "");
  return section({ key: "jobs", title: "Jobs", totals: jobs.matching ? totals : "", note: noteOn(jobs, screen, "job", "") },
    table("jobs", HEADINGS, jobs.rows.map((job) => jobRow(job, screen))));
}

/**
 * Returns the sections of a name that is a job.
 * @param {Screen} screen of one name
 */
export function runsSections(screen) {
  return screen.jobs.rows.flatMap((job) => {
    const rows = job.runs.map((run) => ({
      key: `${run.tick} ${run.started} ${run.owner}`,
      cells: [[stateTag(run.outcome), errorOf(run)], [owner(run.owner)], [stamp(run.tick)], [stamp(run.started)], [lengthOf(run, screen)]],
    }));
    return [
      section({ key: "jobs", title: "Job" }, table("jobs", HEADINGS, [jobRow(job, screen)])),
      section({ key: "runs", title: "Runs", totals: "newest first", note: rows.length ? "" : "No run is recorded." },
        table("runs", ["Outcome", "Host", "Tick", "Started", "Took"], rows)),
    ];
  });
}

/**
 * @param {Job} job
 * @param {Screen} screen
 */
function jobRow(job, screen) {
  const name = [
    el("div.name", nameLink(job.name)),
    el("div.tags", stateTag(job.state), recentRuns(job.runs)),
    ageOf(job.read, screen, 3 * STALE_MS),
  ];
  const lastSuccess = moment(job.last_success, screen, "none recorded");
  return { key: job.name, cells: [name, lastRun(job, screen), [lastSuccess], [moment(job.next_tick, screen, "not known")]] };
}

/**
 * @param {Job} job
 * @param {Screen} screen
 */
function lastRun(job, screen) {
  if (job.damage) return [el("div.damage", ...explanation({ summary: "This job's records cannot be read.", detail: job.damage }))];
  const run = job.runs.at(0);
  if (!run) return [el("div.faint", "No run is recorded."), job.last_tick && el("div", faint("Last tick "), stamp(job.last_tick))];
  return [
    el("div.claim", owner(run.owner), el("span", relative(run.started, screen.now)), faint(run.ended && "took ", lengthOf(run, screen))),
    stamp(run.started),
    errorOf(run),
  ];
}

/**
 * Returns a sign for each run, with the newest on the right.
 * @param {Run[]} runs
 */
function recentRuns(runs) {
  const signs = runs.map((run) => withAttributes(el("span", SIGNS[run.outcome] ?? "?"), { class: `run ${run.outcome}` })).reverse();
  const label = `Recent runs, newest first: ${runs.map((run) => run.outcome).join(", ")}`;
  return runs.length > 0 && withAttributes(el("span.runs", ...signs), { role: "img", "aria-label": label });
}

/**
 * @param {Run} run
 * @param {Screen} screen
 */
function lengthOf(run, screen) {
  if (run.outcome === "running") return `${duration(millisecondsBetween(run.started, screen.now))} so far`;
  if (!run.ended) return "did not report";
  const ms = millisecondsBetween(run.started, run.ended);
  return ms < 1000 ? `${ms}ms` : duration(ms);
}

/** @param {string} state */
const stateTag = (state) => withAttributes(el("span", state), { class: `tag state ${state}` });

/** @param {Run} run */
const errorOf = (run) => run.error && el("div.error", el("bdi", run.error));
