// A pipeline's recent rates, and their chart.

import { instantiate, setText } from "./dom.js";
import { brief, duration, perSecond } from "./words.js";

// The chart widens from the first span to the second as the page stays open.
const SHORTEST_CHART_MS = 60_000;
const LONGEST_CHART_MS = 600_000;
// Rates are averaged over this long, since commits do not fall in step with polls.
const RATE_MS = 3000;

/** One pipeline's recent rates. */
export class History {
  points = [];
  #started = null;

  /** `started` is when the daemon did. Its counts begin at zero, as do those of a new pipeline. */
  add(time, started, { published, dead_lettered: dead, bytes }) {
    const totals = { published, dead, bytes };
    const last = this.points.at(-1);
    const hasFallen = last && (time < last.time || Object.keys(totals).some((name) => totals[name] < last.totals[name]));
    if (hasFallen || started !== this.#started) {
      this.points = [];
      this.#started = started;
    } else if (last?.time === time) {
      return;
    }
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
export class Chart {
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
