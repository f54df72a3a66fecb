// A pipeline's files: those that it is working on, and those that a search of its history finds.

import { StepList } from "./commands.js";
import { List, fetchJson, instantiate, setOptionalText, setText } from "./dom.js";
import { bytes, counted, moment, phrases, shortPath, whole } from "./words.js";

const FILE_STATES = ["finished", "tailing", "reading", "waiting", "rejected", "failed"];
const URGENCY = { reading: 0, failed: 1, rejected: 1, tailing: 2, waiting: 3, finished: 4 };
const ENDINGS = { finished: "loaded", failed: "failed", rejected: "rejected" };
const TYPING_MS = 150;
const REFRESH_MS = 3000;
const MAX_ROWS = 50;

/** The daemon's answer for the text in a search box. */
class Search {
  answer = null;
  #askedAt = -Infinity;
  #isAsking = false;

  constructor(input, onChange) {
    Object.assign(this, { input, onChange });
    input.addEventListener("input", () => {
      this.answer = null;
      onChange();
      setTimeout(() => this.#ask(), TYPING_MS);
    });
  }

  get text() {
    return this.input.value.trim();
  }

  /** Whether more files may still be found. */
  get isPending() {
    return !(this.answer?.is_complete || this.answer?.error);
  }

  refresh() {
    if (this.isPending || performance.now() - this.#askedAt >= REFRESH_MS) this.#ask();
  }

  async #ask() {
    if (this.#isAsking || !this.pipeline) return;
    const { text, pipeline } = this;
    this.#isAsking = true;
    this.#askedAt = performance.now();
    const failure = (error) => ({ files: [], total: 0, error: error.message });
    const query = `pipeline=${encodeURIComponent(pipeline)}&q=${encodeURIComponent(text.toWellFormed())}`;
    const answer = await fetchJson(`files.json?${query}`).catch(failure);
    this.#isAsking = false;
    if (text !== this.text) return this.#ask();
    this.answer = answer;
    this.onChange();
  }
}

const arrival = (file) => Date.parse(file.arrived ?? file.modified);

/** The daemon's own rows are fresher than the search's. */
function merge(live, found, text) {
  const ids = new Set(live.map((file) => file.id));
  const paths = new Set(live.map((file) => file.path));
  const others = found.filter((file) => (file.id ? !ids.has(file.id) : !paths.has(file.path)));
  const matching = live.filter((file) => file.path.toLowerCase().includes(text.toLowerCase()));
  const newestFirst = [...matching, ...others.toSorted((a, b) => arrival(b) - arrival(a))];
  // A file needs no action once a later one has had its path.
  const seen = new Set();
  return newestFirst.map((file) => {
    const isLatest = !seen.has(file.path);
    seen.add(file.path);
    const isBad = ["failed", "rejected"].includes(file.state);
    const isClosed = (file.removed || file.gone) && file.open_dead_letters === 0;
    return { ...file, needsAction: isBad && isLatest && !isClosed, isBad };
  });
}

function inOrder(a, b) {
  const urgency = (file) => URGENCY[file.isBad && !file.needsAction ? "finished" : file.state];
  // Files that all keep growing would change places at every poll.
  const byName = a.state === "tailing" ? a.path.localeCompare(b.path) : 0;
  return urgency(a) - urgency(b) || byName || arrival(b) - arrival(a);
}

function createRow() {
  const row = instantiate("file");
  return { ...row, stepList: new StepList(row.steps) };
}

function drawRow(row, file, { pipeline, now, steps }) {
  row.root.dataset.state = file.state;
  setText(row.path, shortPath(file.path, pipeline.source));
  row.path.title = file.path;
  setText(row.state, [file.state, file.removed ?? (file.gone && "gone")].filter(Boolean).join(", "));
  // A compressed file's offset counts unpacked bytes, so it can pass the size.
  const isPartial = file.state !== "finished" && file.offset < file.size;
  row.progress.value = isPartial ? file.offset / file.size : 1;
  const unpacked = file.offset > file.size && `${bytes(file.offset)} read`;
  const size = isPartial ? `${bytes(file.offset)} of ${bytes(file.size)}` : bytes(file.size);
  const open = file.open_dead_letters ?? null;
  const closed = open === null ? 0 : file.dead_lettered - open;
  setText(row.facts, phrases(size, unpacked, `${whole(file.published)} published`, file.filtered && `${whole(file.filtered)} filtered`, closed > 0 && `${counted(closed, "dead letter")} closed`));
  const letters = open === null ? file.dead_lettered && counted(file.dead_lettered, "dead letter") : open && counted(open, "open dead letter");
  setOptionalText(row.faults, phrases(
    file.dead_lettered && letters,
    file.dropped && `${whole(file.dropped)} dropped`,
    file.warned && `${whole(file.warned)} published with a fault`,
  ));
  setText(row.times, phrases(
    file.arrived ? `arrived ${moment(file.arrived, now)}` : `modified ${moment(file.modified, now)}`,
    file.loaded && ENDINGS[file.state] && `${ENDINGS[file.state]} ${moment(file.loaded, now)}`,
    file.moved_to && `moved to ${file.moved_to}`,
  ));
  setOptionalText(row.wait, file.waits_for && `Waits because ${file.waits_for}.`);
  setOptionalText(row.error, file.error);
  row.stepList.show(file.needsAction ? steps[file.state](file.path) : []);
}

/** The pane of files in a pipeline's card. */
export class Files {
  constructor(view) {
    this.view = view;
    this.search = new Search(view.search, () => this.#drawRows());
    this.bar = new List(view.stateBar, () => ({ root: document.createElement("span") }));
    this.legend = new List(view.legend, () => instantiate("legend-entry"));
    this.rows = new List(view.files, createRow);
  }

  /** The search reads Kafka, so only a pane that is `inView` asks for it. */
  show(context, inView) {
    this.context = context;
    const { name, files, ignored_files: ignored } = context.pipeline;
    const states = FILE_STATES.filter((state) => files[state] > 0);
    this.bar.show(states, String, ({ root }, state) => {
      root.dataset.state = state;
      root.style.flexGrow = files[state];
    });
    this.legend.show(ignored ? [...states, "ignored"] : states, String, (entry, state) => {
      entry.root.dataset.state = state;
      setText(entry.count, whole(files[state] ?? ignored));
      setText(entry.state, state === "ignored" ? "ignored, as older than ignore_older" : state);
    });
    this.search.pipeline = name;
    if (inView && !document.hidden) this.search.refresh();
    this.#drawRows();
  }

  #drawRows() {
    if (!this.context) return;
    const { pipeline } = this.context;
    const { text, answer, isPending } = this.search;
    const found = merge(pipeline.shown_files, answer?.files ?? [], text).sort(inOrder);
    const rows = found.slice(0, MAX_ROWS);
    const present = text ? 0 : Object.values(pipeline.files).reduce((sum, count) => sum + count);
    const total = Math.max(found.length, answer?.total ?? 0, present);
    setText(this.view.fileNote, phrases(rows.length < total && `${rows.length} of ${whole(total)} shown`, text && isPending && "searching"));
    setOptionalText(this.view.searchError, answer?.error && `Earlier files may be missing: ${answer.error}`);
    const none = text ? "No file has that in its path." : "No files yet.";
    setOptionalText(this.view.noFiles, rows.length === 0 && (isPending ? "Looking for files…" : none));
    this.rows.show(rows, (file) => file.id ?? file.path, (row, file) => drawRow(row, file, this.context));
  }
}
