// Draws status.json once a second. Text from files reaches the page only through `setText`.
"use strict";

const POLL_MS = 1000;
const TIMEOUT_MS = 5000;
// The chart widens from the first span to the second as the page stays open.
const SHORTEST_CHART_MS = 60_000;
const LONGEST_CHART_MS = 600_000;
// Rates are averaged over this long, since commits do not fall in step with polls.
const RATE_MS = 3000;
// Nothing says when a source has recovered, so its last error is shown for this long.
const SOURCE_ERROR_MS = 120_000;
const FILE_STATES = ["finished", "tailing", "reading", "waiting", "failed"];
const HEALTHY_STATES = ["running", "standby"];
// Controls other than tab and line feed, and the characters that reorder text.
const INVISIBLE = /[\0-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069]/g;

// Words and numbers

const whole = new Intl.NumberFormat("en").format;
const brief = new Intl.NumberFormat("en", { notation: "compact", maximumSignificantDigits: 3 }).format;
const percent = new Intl.NumberFormat("en", { style: "percent", maximumSignificantDigits: 3 }).format;

const counted = (count, noun) => `${whole(count)} ${noun}${count === 1 ? "" : "s"}`;
/** Lines break only between the phrases. */
const sentence = (...phrases) => phrases.filter(Boolean).map((phrase) => phrase.replaceAll(" ", "\u00a0")).join(" · ");
const perSecond = (rate) => brief(Math.round(rate * 10) / 10);

function bytes(count) {
  const units = ["B", "KiB", "MiB", "GiB", "TiB", "PiB"];
  const power = Math.min(Math.floor(Math.log2(Math.max(count, 1)) / 10), units.length - 1);
  const scaled = count / 1024 ** power;
  return `${scaled.toFixed(power > 0 && scaled < 100 ? 1 : 0)} ${units[power]}`;
}

function duration(ms) {
  const seconds = Math.round(ms / 1000);
  if (seconds < 120) return `${seconds} s`;
  if (seconds < 7200) return `${Math.round(seconds / 60)} min`;
  if (seconds < 172_800) return `${Math.round(seconds / 3600)} h`;
  return `${Math.round(seconds / 86_400)} days`;
}

function ago(time, now) {
  const ms = now - Date.parse(time);
  return ms < 5000 ? "just now" : `${duration(ms)} ago`;
}

/** A path without the folders that the pipeline's source already names. */
function shortPath(path, source) {
  const fixed = source.split(/[*?[{]/)[0];
  const roots = [`${fixed}/`, fixed.slice(0, fixed.lastIndexOf("/") + 1)];
  return path.slice(roots.find((root) => path.startsWith(root))?.length ?? 0);
}

// Elements

const byId = (id) => document.getElementById(id);

/** Leaves unchanged text alone, so that a selection in it survives the next poll. */
function setText(element, text) {
  const escape = (character) => `\\u{${character.codePointAt(0).toString(16)}}`;
  const visible = text.replace(INVISIBLE, escape);
  if (element.textContent !== visible) element.textContent = visible;
}

function setOptionalText(element, text) {
  element.hidden = !text;
  setText(element, text || "");
}

function setBadge(element, state) {
  element.dataset.state = state;
  setText(element, state);
}

/** A copy of a template, with its `data-part` elements by name. */
function instantiate(id) {
  const content = byId(id).content.cloneNode(true);
  const parts = [...content.querySelectorAll("[data-part]")].map((part) => [part.dataset.part, part]);
  return { content, root: content.firstElementChild, ...Object.fromEntries(parts) };
}

/** Keeps a parent's children in step with a list, reusing the view of each key. */
class List {
  #views = new Map();

  constructor(parent, create) {
    this.parent = parent;
    this.create = create;
  }

  show(items, keyOf, draw) {
    const views = new Map();
    const keyed = items.map((item) => {
      let key = keyOf(item);
      // Two files can have had one path.
      while (views.has(key)) key += "\0";
      views.set(key, this.#views.get(key) ?? this.create(views.size));
      return [views.get(key), item];
    });
    for (const [key, view] of this.#views) if (!views.has(key)) view.root.remove();
    this.#views = views;
    keyed.forEach(([view, item], index) => {
      const present = this.parent.children[index] ?? null;
      if (present !== view.root) this.parent.insertBefore(view.root, present);
      draw(view, item);
    });
  }
}

// The chart

/** One pipeline's recent rates. */
class History {
  points = [];

  add(time, { published, dead_lettered: dead, bytes }) {
    const last = this.points.at(-1);
    if (last && (time < last.time || published < last.totals.published || bytes < last.totals.bytes)) {
      this.points = []; // The daemon was restarted.
    } else if (last?.time === time) {
      return;
    }
    const totals = { published, dead, bytes };
    const base = this.points.findLast((point) => time - point.time >= RATE_MS) ?? this.points[0];
    const rate = (name) => ((totals[name] - base.totals[name]) * 1000) / (time - base.time);
    const rates = base && { published: rate("published"), dead: rate("dead"), bytes: rate("bytes") };
    this.points = this.points.filter((point) => time - point.time <= LONGEST_CHART_MS);
    this.points.push({ time, totals, rates });
  }

  get rated() {
    return this.points.filter((point) => point.rates);
  }
}

/** The least round number that is no smaller than `value`, nor than 1. */
function roundUp(value) {
  const power = 10 ** Math.floor(Math.log10(Math.max(value, 1)));
  return power * [1, 1.5, 2, 3, 4, 5, 6, 8, 10].find((step) => step * power >= value);
}

function createPlot(parent) {
  const plot = instantiate("plot");
  setText(plot.label, parent.dataset.label);
  parent.append(plot.content);
  return plot;
}

/** Published records above dead letters, each on a scale of its own. */
class Chart {
  #points = [];
  /** Where the pointer is, from 0 at the left to 1 at the right. */
  #pointer = null;

  constructor(view) {
    this.view = view;
    this.plots = { published: createPlot(view.publishedPlot), dead: createPlot(view.deadPlot) };
    view.chart.addEventListener("pointermove", (event) => {
      const { left, width } = view.chart.getBoundingClientRect();
      this.#point((event.clientX - left) / width);
    });
    view.chart.addEventListener("pointerleave", () => this.#point(null));
  }

  show(points, now) {
    const age = now - (points[0]?.time ?? now);
    const span = Math.max(age, SHORTEST_CHART_MS);
    this.#points = points.map((point) => ({ ...point, x: 1 - (now - point.time) / span }));
    setText(this.view.span, `${duration(span)} ago`);
    for (const [name, plot] of Object.entries(this.plots)) {
      const top = roundUp(Math.max(0, ...points.map((point) => point.rates[name])));
      const corners = this.#points.map(({ x, rates }) => [x * 1000, 100 - (rates[name] / top) * 100]);
      const line = corners.map(([x, y], index) => `${index ? "L" : "M"}${x.toFixed(1)} ${y.toFixed(1)}`).join("");
      plot.line.setAttribute("d", line);
      plot.area.setAttribute("d", line && `${line}V100H${corners[0][0].toFixed(1)}Z`);
      setText(plot.scale, `0 to ${brief(top)}/s`);
    }
    this.#point(this.#pointer);
  }

  #point(pointer) {
    this.#pointer = pointer;
    const pointed = pointer === null ? undefined : this.#points.find(({ x }) => x >= pointer);
    const shown = pointed ?? this.#points.at(-1);
    this.view.cursor.hidden = !pointed;
    if (pointed) this.view.cursor.style.left = `${pointed.x * 100}%`;
    const when = pointed ? ` at ${new Date(pointed.time).toLocaleTimeString()}` : "";
    for (const [name, plot] of Object.entries(this.plots)) {
      setText(plot.value, shown ? `${perSecond(shown.rates[name])}/s${when}` : "");
    }
  }
}

// A pipeline

function createPipeline() {
  const view = instantiate("pipeline");
  return {
    ...view,
    history: new History(),
    rateChart: new Chart(view),
    stateBarList: new List(view.stateBar, () => ({ root: document.createElement("span") })),
    legendList: new List(view.legend, () => instantiate("legend-entry")),
    fileList: new List(view.files, () => instantiate("file")),
    groupList: new List(view.groups, createGroup),
  };
}

function createGroup(index) {
  const view = instantiate("group");
  view.root.open = index === 0;
  return { ...view, sampleList: new List(view.samples, () => instantiate("sample")) };
}

const anchor = (pipeline) => `pipeline-${pipeline.name}`;

function drawPipeline(view, pipeline, now) {
  view.root.id = anchor(pipeline);
  setText(view.name, pipeline.name);
  setBadge(view.state, pipeline.state);
  setText(view.source, pipeline.source);
  setText(view.topic, pipeline.topic);
  setText(view.commit, pipeline.last_commit ? `committed ${ago(pipeline.last_commit, now)}` : "no commit yet");
  setOptionalText(view.error, pipeline.error);
  const sourceError = pipeline.source_error;
  const isRecent = sourceError && now - Date.parse(sourceError.time) < SOURCE_ERROR_MS;
  setOptionalText(view.sourceError, isRecent && `${sourceError.message} · ${ago(sourceError.time, now)}`);
  const lost = pipeline.lost_bytes;
  setOptionalText(view.lost, lost && `${bytes(lost)} of data was deleted or truncated before it was read. The log names the files.`);

  view.history.add(now, pipeline);
  const points = view.history.rated;
  view.rateChart.show(points, now);
  drawFigures(view, pipeline, points.at(-1)?.rates);
  drawFiles(view, pipeline);
  drawDeadLetters(view, pipeline, now);
}

function drawFigures(view, pipeline, rates) {
  const { read, dropped, skipped, dead_lettered: dead, backlog_bytes: backlog } = pipeline;
  setText(view.rate, rates ? perSecond(rates.published + rates.dead) : "–");
  setText(view.rateNote, sentence(rates && `${bytes(rates.bytes)}/s`, `${bytes(pipeline.bytes)} in total`));
  setText(view.published, whole(pipeline.published));
  setText(
    view.publishedNote,
    sentence(`of ${whole(read)} read`, dropped && `${whole(dropped)} dropped`, skipped && `${counted(skipped, "row")} skipped`),
  );
  setText(view.deadLettered, whole(dead));
  view.deadLettered.classList.toggle("bad", dead > 0);
  setText(view.deadNote, dead && read ? `${percent(dead / read)} of records` : "");
  const isRunning = pipeline.state === "running";
  setText(view.backlog, isRunning || backlog ? bytes(backlog) : "–");
  if (backlog === 0) {
    setText(view.backlogNote, isRunning && view.sourceError.hidden ? "caught up" : "");
  } else {
    setText(view.backlogNote, rates?.bytes ? `${duration(Math.max(backlog / rates.bytes, 1) * 1000)} at this rate` : "waiting");
  }
}

function drawFiles(view, { files, shown_files: shown, source, state }) {
  const states = FILE_STATES.filter((name) => files[name] > 0);
  const total = states.reduce((sum, name) => sum + files[name], 0);
  setText(view.fileNote, shown.length < total ? `${shown.length} of ${whole(total)} shown` : "");
  const reasons = { running: "No files yet.", standby: "Another instance reads this source." };
  const reason = reasons[state] ?? "Files are shown while the pipeline runs.";
  setOptionalText(view.noFiles, total === 0 && reason);
  view.stateBarList.show(states, String, ({ root }, name) => {
    root.dataset.state = name;
    root.style.flexGrow = files[name];
  });
  view.legendList.show(states, String, (entry, name) => {
    entry.root.dataset.state = name;
    setText(entry.count, whole(files[name]));
    setText(entry.state, name);
  });
  // The newest come first, but files that all keep growing would change places at every poll.
  const tailed = shown.filter((file) => file.state === "tailing").sort((a, b) => a.path.localeCompare(b.path));
  const steady = shown.map((file) => (file.state === "tailing" ? tailed.shift() : file));
  view.fileList.show(steady, (file) => file.path, (row, file) => drawFile(row, file, source));
}

function drawFile(row, file, source) {
  row.root.dataset.state = file.state;
  setText(row.path, shortPath(file.path, source));
  row.path.title = file.path;
  setText(row.state, file.state);
  // A compressed file's offset counts unpacked bytes, so it can pass the size.
  const partial = file.state !== "finished" && file.offset < file.size;
  row.progress.value = partial ? file.offset / file.size : 1;
  const unpacked = file.offset > file.size && `${bytes(file.offset)} read`;
  const size = partial ? `${bytes(file.offset)} of ${bytes(file.size)}` : bytes(file.size);
  setText(row.facts, sentence(size, unpacked, `${whole(file.published)} published`));
  setText(row.dead, file.dead_lettered ? ` · ${sentence(counted(file.dead_lettered, "dead letter"))}` : "");
  setOptionalText(row.error, file.error);
}

function drawDeadLetters(view, pipeline, now) {
  const groups = pipeline.dead_letters.toSorted((a, b) => b.count - a.count);
  setText(view.deadTopic, pipeline.dead_letter_topic);
  view.noDeadLetters.hidden = groups.length > 0;
  view.groupList.show(groups, ({ kind, column }) => `${kind} ${column}`, (group, { kind, column, count, samples }) => {
    setText(group.kind, kind);
    setText(group.column, column ?? "");
    setText(group.count, whole(count));
    // Samples hold still while someone selects text in them.
    const selection = getSelection();
    if (!selection.isCollapsed && group.samples.contains(selection.anchorNode)) return;
    const newestFirst = samples.toSorted((a, b) => Date.parse(b.time) - Date.parse(a.time) || b.line - a.line);
    group.sampleList.show(newestFirst, ({ path, line }) => `${line} ${path}`, (row, sample) => {
      drawSample(row, sample, pipeline.source, now);
    });
  });
}

function drawSample(row, sample, source, now) {
  setText(row.message, sample.message);
  setText(row.before, sample.before);
  setOptionalText(row.field, sample.field);
  setText(row.after, sample.after);
  row.field.parentElement.hidden = !(sample.before || sample.field || sample.after);
  setText(row.place, `${shortPath(sample.path, source)}:${sample.line}`);
  row.place.title = sample.path;
  setText(row.time, ago(sample.time, now));
  row.time.dateTime = row.time.title = sample.time;
}

// The page

const pipelineList = new List(byId("pipelines"), createPipeline);
const indexList = new List(byId("index"), () => instantiate("index-entry"));

function drawIndexEntry(entry, pipeline) {
  entry.root.href = `#${encodeURIComponent(anchor(pipeline))}`;
  entry.root.dataset.state = pipeline.state;
  setText(entry.name, pipeline.name);
  setText(entry.note, pipeline.state === "running" ? brief(pipeline.published) : pipeline.state);
}

/** The tab's title and icon show an error while another tab is in front. */
function drawTab(title, hasError) {
  document.title = `${title} · tailsift`;
  const svg = `<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 24 24"><path d="M3 5h18M6.5 12h11M10 19h4" stroke="${hasError ? "#e5485f" : "#16a589"}" stroke-width="4" stroke-linecap="round"/></svg>`;
  const icon = `data:image/svg+xml,${encodeURIComponent(svg)}`;
  if (byId("icon").href !== icon) byId("icon").href = icon;
}

function drawConnection(problem) {
  setBadge(byId("connection"), problem ? "offline" : "live");
  setOptionalText(byId("offline"), problem);
  byId("pipelines").classList.toggle("stale", Boolean(problem));
}

function draw({ version, node, time, pipelines }) {
  const now = Date.parse(time);
  const name = (pipeline) => pipeline.name;
  setText(byId("node"), node);
  setText(byId("version"), `tailsift ${version}`);
  byId("no-pipelines").hidden = pipelines.length > 0;
  byId("index").hidden = pipelines.length < 2;
  indexList.show(pipelines, name, drawIndexEntry);
  pipelineList.show(pipelines, name, (view, pipeline) => drawPipeline(view, pipeline, now));
  drawConnection(null);
  const down = pipelines.find((pipeline) => !HEALTHY_STATES.includes(pipeline.state));
  drawTab(down ? `${down.name} ${down.state}` : node, Boolean(down));
}

async function fetchStatus() {
  const response = await fetch("status.json", { cache: "no-store", signal: AbortSignal.timeout(TIMEOUT_MS) });
  if (!response.ok) throw new Error(`HTTP ${response.status}`);
  return response.json();
}

function drawFailure(error) {
  drawConnection(`The daemon does not answer (${error.message}). Trying again each second.`);
  drawTab("offline", true);
}

function poll() {
  fetchStatus().then(draw, drawFailure).finally(() => setTimeout(poll, POLL_MS));
}

poll();
