// Numbers, times and shell words as text.

/**
 * @param {string} from
 * @param {string} to
 */
export const millisecondsBetween = (from, to) => Date.parse(to) - Date.parse(from);

/** @param {number} ms */
export function duration(ms) {
  const s = Math.max(0, Math.floor(ms / 1000));
  if (s < 60) return `${s}s`;
  if (s < 3600) return `${Math.floor(s / 60)}m ${s % 60}s`;
  if (s < 86400) return `${Math.floor(s / 3600)}h ${Math.floor(s / 60) % 60}m`;
  return `${Math.floor(s / 86400)}d ${Math.floor(s / 3600) % 24}h`;
}

/**
 * Returns "5s ago", "now" or "in 5s".
 * @param {string} time
 * @param {string} now
 */
export function relative(time, now) {
  const ms = millisecondsBetween(time, now);
  if (Math.abs(ms) < 1000) return "now";
  return ms > 0 ? `${duration(ms)} ago` : `in ${duration(-ms)}`;
}

const localTime = new Intl.DateTimeFormat("en-US", {
  year: "numeric", month: "2-digit", day: "2-digit",
  hour: "2-digit", minute: "2-digit", second: "2-digit", hourCycle: "h23", timeZoneName: "short",
});

/**
 * Returns a time in the browser's zone, such as "2026-12-25 17:54:34 GMT+1".
 * @param {string} time
 */
export function timestamp(time) {
  const part = Object.fromEntries(localTime.formatToParts(new Date(time)).map((p) => [p.type, p.value]));
  return `${part.year}-${part.month}-${part.day} ${part.hour}:${part.minute}:${part.second} ${part.timeZoneName}`;
}

/**
 * @param {number} n
 * @param {string} noun
 */
export const count = (n, noun) => `${n.toLocaleString("en-US")} ${noun}${n === 1 ? "" : "s"}`;

/**
 * Quotes text as one word of a POSIX shell.
 * @param {string} text
 */
export const shellWord = (text) => (/^[\w./:@-]+$/.test(text) ? text : `'${text.replaceAll("'", "'\\''")}'`);
