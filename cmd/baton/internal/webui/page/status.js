// The header's status, and the warning that stays in view during an outage.

import { byId, patch } from "./dom.js";
import { duration, millisecondsBetween, timestamp } from "./format.js";
import { STALE_MS, explanation } from "./parts.js";

/** @import {Screen} from "./types.js" */

/**
 * @param {Screen | undefined} screen the last that was received
 * @param {number} screenAge milliseconds since then
 * @param {string} failure why the last request for a screen failed, if it did
 */
export function drawStatus(screen, screenAge, failure) {
  const problem = failure ? { summary: "baton ui does not answer, so the store cannot be read.", detail: failure } : screen?.outage;
  const age = screen?.answered ? screenAge + dataAge(screen, screen.answered) : undefined;
  let [word, tone] = ["Live", "good"];
  if (problem) [word, tone] = [failure ? "Disconnected" : "Store unreachable", "bad"];
  else if (age === undefined) [word, tone] = ["Connecting", "slow"];
  else if (age > STALE_MS) [word, tone] = ["Delayed", "slow"];

  byId("status").className = tone;
  patch(byId("status"), [word]);
  patch(byId("age"), [age !== undefined && `read ${duration(age)} ago`]);
  const lastRead = screen?.answered ? ` The page shows what it held at ${timestamp(screen.answered)}.` : "";
  patch(byId("problem"), problem ? explanation({ ...problem, summary: problem.summary + lastRead }) : []);
  byId("problem").hidden = !problem;
  if (screen) patch(byId("store"), [screen.store + (screen.prefix && ` · names starting with ${screen.prefix}`)]);
}

/**
 * Returns the age of the oldest reading of a lock on a screen.
 * @param {Screen} screen
 * @param {string} answered
 */
function dataAge(screen, answered) {
  const readings = [answered, ...screen.locks.rows.filter((lock) => !lock.damage).map((lock) => lock.read)];
  return Math.max(0, ...readings.map((time) => millisecondsBetween(time, screen.now)));
}
