// One pipeline's card.

import { anchor, errorsOf } from "./attention.js";
import { Chart, History } from "./chart.js";
import { StepList, Steps } from "./commands.js";
import { List, instantiate, setBadge, setText } from "./dom.js";
import { Files } from "./files.js";
import { Letters } from "./letters.js";
import { ago, bytes, counted, duration, moment, percent, perSecond, phrases, whole } from "./words.js";

export function createCard() {
  const view = instantiate("pipeline");
  return {
    ...view,
    history: new History(),
    rateChart: new Chart(view),
    errorList: new List(view.errors, () => instantiate("error")),
    stepList: new StepList(view.steps),
    deadlineList: new List(view.deadlineRows, () => instantiate("deadline")),
    filePane: new Files(view),
    letterPane: new Letters(view),
  };
}

export function drawCard(view, pipeline, status, inView) {
  const now = Date.parse(status.time);
  view.root.id = anchor(pipeline);
  view.history.add(now, status.started, pipeline);
  setText(view.name, pipeline.name);
  setBadge(view.state, pipeline.state);
  setText(view.source, pipeline.source);
  setText(view.topic, [...new Set([pipeline.topic, ...Object.keys(pipeline.routed)])].join(", "));
  if (!pipeline.has_details) return;

  const steps = new Steps(status.command_options, pipeline.name);
  setText(view.commit, phrases(
    pipeline.schema_changes && counted(pipeline.schema_changes, "column change"),
    pipeline.last_file && `last file ${ago(pipeline.last_file, now)}`,
    pipeline.last_commit ? `committed ${ago(pipeline.last_commit, now)}` : "no commit yet",
  ));
  view.errorList.show(errorsOf(pipeline), (error) => error.state, ({ root }, error) => setText(root, error.reason));
  view.stepList.show(pipeline.error || pipeline.source_error ? steps.check() : []);
  const points = view.history.rated;
  view.rateChart.show(points, now);
  drawFigures(view, pipeline, points.at(-1)?.rates);
  drawDeadlines(view, pipeline.deadlines, now);
  view.filePane.show({ pipeline, now, steps }, inView);
  view.letterPane.show({ pipeline, now, steps, node: status.node });
}

function drawFigures(view, pipeline, rates) {
  const { read, dropped, filtered, tombstones, warned, skipped, dead_lettered: dead, open_dead_letters: open, backlog_bytes: backlog } = pipeline;
  setText(view.rate, rates ? perSecond(rates.published + rates.dead) : "–");
  setText(view.rateNote, phrases(rates && `${bytes(rates.bytes)}/s`, `${bytes(pipeline.bytes)} in total`));
  setText(view.published, whole(pipeline.published));
  setText(view.publishedNote, phrases(
    `of ${whole(read)} read since the start`,
    ...Object.entries(pipeline.routed).map(([topic, count]) => `${whole(count)} to ${topic}`),
    tombstones && counted(tombstones, "tombstone"),
    filtered && `${whole(filtered)} filtered`,
    dropped && `${whole(dropped)} dropped`,
    warned && `${whole(warned)} with a fault`,
    skipped && `${counted(skipped, "row")} skipped`,
  ));

  const isRefused = Boolean(pipeline.open_dead_letters_error);
  const letters = isRefused ? dead : open;
  setText(view.deadLabel, isRefused ? "Dead letters since the start" : "Open dead letters");
  setText(view.deadLettered, letters === null ? "–" : whole(letters));
  view.deadLettered.classList.toggle("bad", letters > 0);
  setText(view.deadNote, phrases(
    letters === null && "counting",
    dead && `${percent(dead / read)} of records since the start`,
  ));

  const isRunning = pipeline.state === "running";
  setText(view.backlog, isRunning || backlog ? bytes(backlog) : "–");
  if (pipeline.state === "standby") {
    setText(view.backlogNote, "another instance reads this source");
  } else if (backlog === 0) {
    setText(view.backlogNote, isRunning && !pipeline.source_error ? "caught up" : "");
  } else if (rates?.bytes) {
    setText(view.backlogNote, `${duration(Math.max(backlog / rates.bytes, 1) * 1000)} at this rate`);
  } else {
    const reason = pipeline.shown_files.find((file) => file.waits_for)?.waits_for;
    setText(view.backlogNote, reason ? `a file waits: ${reason}` : "waiting");
  }
}

function drawDeadlines(view, deadlines, now) {
  view.deadlines.hidden = deadlines.length === 0;
  const missingFirst = deadlines.toSorted((a, b) => b.is_missing - a.is_missing);
  view.deadlineList.show(missingFirst, (row) => row.group, (row, deadline) => {
    const state = deadline.last_arrival ? "met" : "expected";
    setBadge(row.state, deadline.is_missing ? "missing" : state);
    setText(row.group, deadline.group || "any file");
    setText(row.times, phrases(
      deadline.is_missing && `was due ${moment(deadline.deadline, now)}`,
      deadline.last_arrival ? `last arrived ${moment(deadline.last_arrival, now)}` : "none has arrived",
      `next due ${moment(deadline.next_deadline, now)}`,
    ));
  });
}
