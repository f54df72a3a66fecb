// A pipeline's dead letters, by kind and column.

import { FILE_LETTERS } from "./attention.js";
import { StepList } from "./commands.js";
import { List, element, instantiate, setOptionalText, setText } from "./dom.js";
import { ago, phrases, shortPath, whole } from "./words.js";

function createGroup(index) {
  const view = instantiate("group");
  view.root.open = index === 0;
  return { ...view, sampleList: new List(view.samples, createSample), stepList: new StepList(view.steps) };
}

function createSample() {
  const view = instantiate("sample");
  return { ...view, stepList: new StepList(view.steps) };
}

function drawGroup(view, { kind, column, count, samples }, context) {
  setText(view.kind, kind);
  setText(view.column, column ?? "");
  setText(view.count, whole(count));
  const fileState = column === null && FILE_LETTERS[kind];
  const more = count - samples.length;
  setOptionalText(view.more, more > 0 && `${whole(more)} more ${more === 1 ? "is" : "are"} not shown.`);
  const ofFiles = more > 0 ? context.steps.fileLetters(kind) : [];
  view.stepList.show(fileState ? ofFiles : context.steps.letters(kind, column));
  // Samples hold still while someone selects text in them.
  const selection = getSelection();
  if (!selection.isCollapsed && view.samples.contains(selection.anchorNode)) return;
  const newestFirst = samples.toSorted((a, b) => Date.parse(b.time) - Date.parse(a.time) || b.line - a.line);
  const keyOf = ({ time, path, line, messages }) => JSON.stringify([time, path, line, messages]);
  view.sampleList.show(newestFirst, keyOf, (row, sample) => drawSample(row, sample, fileState, context));
}

function drawSample(row, sample, fileState, { pipeline, now, steps, node }) {
  if (!row.messages.hasChildNodes()) {
    row.messages.append(...sample.messages.map((message) => element("li", message)));
    row.record.append(...sample.excerpt.map((piece) => element(piece.is_marked ? "mark" : "bdi", piece.text)));
    if (sample.is_sealed) row.record.append(element("i", "The record is sealed. tailsift dlq list shows it to whoever has protect_key."));
    row.record.hidden = !row.record.hasChildNodes();
  }
  const path = shortPath(sample.path, pipeline.source);
  setText(row.place, phrases(fileState ? path : `${path}:${sample.line}`, sample.node !== node && `on ${sample.node}`));
  row.place.title = sample.path;
  setText(row.time, ago(sample.time, now));
  row.time.dateTime = row.time.title = sample.time;
  row.stepList.show(fileState ? steps[fileState](sample.path) : []);
}

/** The pane of dead letters in a pipeline's card. */
export class Letters {
  constructor(view) {
    this.view = view;
    this.groups = new List(view.groups, createGroup);
  }

  show(context) {
    const { view, groups } = this;
    const { dead_letters: all, open_dead_letters: open, open_dead_letters_error: error } = context.pipeline;
    setText(view.deadTitle, open === null ? "Dead letters since the start" : "Open dead letters");
    setText(view.deadTopic, context.pipeline.dead_letter_topic);
    setOptionalText(view.deadError, error && `Open dead letters are not counted: ${error}`);
    setOptionalText(view.noDeadLetters, all.length === 0 && (open === null ? "None since the daemon started." : "None is open."));
    const largestFirst = all.toSorted((a, b) => b.count - a.count);
    groups.show(largestFirst, ({ kind, column }) => `${kind} ${column}`, (group, item) => drawGroup(group, item, context));
  }
}
