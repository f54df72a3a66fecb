// What is wrong with a pipeline.

import { bytes, counted, moment, shortPath, whole } from "./words.js";

const HEALTHY_STATES = ["running", "standby", "starting"];
const MAX_NAMED_GROUPS = 5;
// The worst comes first.
const ORDER = ["stuck", "stopped", "retrying", "source error", "data lost", "missing", "failed", "rejected", "dead letters"];

/** The state of a file, by the kind of the dead letter that is about it. */
export const FILE_LETTERS = { unreadable_file: "failed", rejected_file: "rejected" };

export const anchor = (pipeline) => `pipeline-${pipeline.name}`;
export const bySeverity = (a, b) => ORDER.indexOf(a.state) - ORDER.indexOf(b.state);

/** The problems that no pane of the pipeline's card shows. */
export function errorsOf({ state, error, source_error: sourceError, lost_bytes: lost }) {
  return [
    !HEALTHY_STATES.includes(state) && { state, reason: error },
    sourceError && { state: "source error", reason: sourceError.message },
    lost > 0 && { state: "data lost", reason: `${bytes(lost)} was deleted or truncated before it was read. The log names the files.` },
  ].filter(Boolean);
}

function missingFiles({ deadlines }, now) {
  const missing = deadlines.filter((row) => row.is_missing);
  if (missing.length === 0) return null;
  const groups = missing.map((row) => row.group).filter(Boolean);
  const more = groups.length > MAX_NAMED_GROUPS ? ` and ${whole(groups.length - MAX_NAMED_GROUPS)} more` : "";
  const from = groups.length > 0 ? ` from "${groups.slice(0, MAX_NAMED_GROUPS).join('", "')}"${more}` : "";
  return { state: "missing", reason: `no file${from} for the deadline ${moment(missing[0].deadline, now)}` };
}

/** A file that has gone to `rejected_to` is known only by its open dead letter. */
function badFiles(pipeline, kind, state) {
  const letters = pipeline.dead_letters.find((group) => group.kind === kind && group.column === null);
  const count = pipeline.files[state] || (pipeline.open_dead_letters && letters?.count);
  if (!count) return null;
  const file = pipeline.shown_files.find((file) => file.state === state);
  const sample = letters?.samples[0];
  const [path, reason] = file ? [file.path, file.error] : [sample?.path, sample?.messages[0]];
  const example = path ? `${shortPath(path, pipeline.source)}: ${reason}` : "";
  return { state, reason: count === 1 && example ? example : `${counted(count, "file")}${example && `, such as ${example}`}` };
}

function deadLetters(pipeline) {
  const groups = pipeline.dead_letters.filter((group) => !(group.kind in FILE_LETTERS) || group.column !== null);
  if (groups.length === 0) return null;
  const total = groups.reduce((sum, group) => sum + group.count, 0);
  const { kind, column, count } = groups.reduce((a, b) => (b.count > a.count ? b : a));
  const when = pipeline.open_dead_letters === null ? "since the start" : "open";
  const share = count === total ? "" : `${whole(count)} with `;
  return { state: "dead letters", reason: `${whole(total)} ${when}: ${share}${kind}${column ? ` in "${column}"` : ""}` };
}

/** Each problem has a `state` and a `reason`. The worst comes first. */
export function problemsOf(pipeline, now) {
  const files = Object.entries(FILE_LETTERS).map(([kind, state]) => badFiles(pipeline, kind, state));
  return [...errorsOf(pipeline), missingFiles(pipeline, now), ...files, deadLetters(pipeline)].filter(Boolean);
}
