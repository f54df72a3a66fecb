// Draws status.json once a second: first what needs attention, then a card for each pipeline.

import { anchor, bySeverity, problemsOf } from "./attention.js";
import { List, byId, fetchJson, instantiate, setBadge, setOptionalText, setText } from "./dom.js";
import { createCard, drawCard } from "./pipeline.js";
import { brief, counted, duration, moment } from "./words.js";

const POLL_MS = 1000;
// With more pipelines than this, only those around the view are fetched in full.
const DETAILED_PIPELINES = 20;

const cardsInView = new Set();
const observer = new IntersectionObserver((changes) => {
  for (const { target, isIntersecting } of changes) cardsInView[isIntersecting ? "add" : "delete"](target);
});
const cardList = new List(byId("pipelines"), () => {
  const card = createCard();
  observer.observe(card.root);
  return card;
});
const indexList = new List(byId("index"), () => instantiate("index-entry"));
const problemList = new List(byId("problems"), () => instantiate("problem"));
/** The daemon's time and the browser's at the last answer. */
let lastAnswer = null;

const link = (pipeline) => `#${encodeURIComponent(anchor(pipeline))}`;

function drawProblem(row, { pipeline, state, reason }) {
  setBadge(row.state, state);
  row.name.href = link(pipeline);
  setText(row.name, pipeline.name);
  setText(row.reason, reason);
}

function drawIndexEntry(entry, pipeline, worst) {
  const state = worst?.state ?? pipeline.state;
  entry.root.href = link(pipeline);
  entry.root.dataset.state = state;
  setText(entry.name, pipeline.name);
  setText(entry.note, state === "running" ? brief(pipeline.published) : state);
}

/** The tab's title and icon show a problem while another tab is in front. */
function drawTab(title, hasProblem) {
  document.title = `${title} · tailsift`;
  const svg = `<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 24 24"><path d="M3 5h18M6.5 12h11M10 19h4" stroke="${hasProblem ? "#e5485f" : "#16a589"}" stroke-width="4" stroke-linecap="round"/></svg>`;
  const icon = `data:image/svg+xml,${encodeURIComponent(svg)}`;
  if (byId("icon").href !== icon) byId("icon").href = icon;
}

function drawConnection(problem) {
  setBadge(byId("connection"), problem ? "offline" : "live");
  setOptionalText(byId("offline"), problem);
  document.body.classList.toggle("stale", Boolean(problem));
}

function draw(status) {
  const { version, node, time, started, pipelines, command_options: { withheld } } = status;
  const now = Date.parse(time);
  const name = (pipeline) => pipeline.name;
  setText(byId("node"), node);
  setText(byId("version"), `tailsift ${version}`);
  setText(byId("started"), `The daemon started ${moment(started, now)}. Times are in ${Intl.DateTimeFormat().resolvedOptions().timeZone}.`);
  setOptionalText(byId("withheld"), withheld.length > 0 && `The commands on this page leave out what may be secret. Add the daemon's --set for: ${withheld.join(", ")}`);
  byId("no-pipelines").hidden = pipelines.length > 0;

  const problems = pipelines.flatMap((pipeline) => problemsOf(pipeline, now).map((problem) => ({ pipeline, ...problem }))).sort(bySeverity);
  const troubled = Map.groupBy(problems, (problem) => problem.pipeline);
  byId("attention").hidden = problems.length === 0;
  setText(byId("attention-note"), pipelines.length > 1 ? `${troubled.size} of ${counted(pipelines.length, "pipeline")}` : "");
  problemList.show(problems, ({ pipeline, state }) => `${state}/${pipeline.name}`, drawProblem);
  byId("index").hidden = pipelines.length < 2;
  const troubledFirst = [...new Set([...troubled.keys(), ...pipelines])];
  indexList.show(troubledFirst, name, (entry, pipeline) => drawIndexEntry(entry, pipeline, troubled.get(pipeline)?.[0]));
  cardList.show(pipelines, name, (card, pipeline) => drawCard(card, pipeline, status, cardsInView.has(card.root)));
  drawConnection(null);
  const others = troubled.size > 1 ? ` (+${troubled.size - 1})` : "";
  drawTab(problems.length > 0 ? `${problems[0].pipeline.name}: ${problems[0].state}${others}` : node, problems.length > 0);

  // The browser looked for the link's target before there was one.
  if (!lastAnswer) byId(anchor(pipelines.find(isLinked) ?? {}))?.scrollIntoView();
  lastAnswer = { time, seenAt: Date.now() };
}

const isLinked = (pipeline) => [link(pipeline), new URL(`#${anchor(pipeline)}`, location).hash].includes(location.hash);

function drawFailure(error) {
  const age = lastAnswer && Date.now() - lastAnswer.seenAt;
  const figures = lastAnswer ? ` The figures are from ${moment(lastAnswer.time, Date.now())}, ${duration(age)} ago.` : "";
  drawConnection(`The daemon does not answer (${error.message}).${figures}`);
  for (const badge of document.querySelectorAll(".pipeline > header .badge")) setBadge(badge, "unknown");
  drawTab("offline", true);
}

function detailedRange() {
  const firstInView = [...byId("pipelines").children].findIndex((card) => cardsInView.has(card));
  const lastStart = byId("pipelines").childElementCount - DETAILED_PIPELINES;
  const start = Math.max(Math.min(firstInView - DETAILED_PIPELINES / 4, lastStart), 0);
  return `${start}-${start + DETAILED_PIPELINES}`;
}

function poll() {
  fetchJson(`status.json?details=${detailedRange()}`).then(draw, drawFailure).finally(() => setTimeout(poll, POLL_MS));
}

poll();
