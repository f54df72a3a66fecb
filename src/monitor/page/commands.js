// Commands that can be pasted into a shell on the daemon's host.

import { List, instantiate, setText } from "./dom.js";

const PLAIN_WORD = /^[\w/.:@+,-][\w/.:@+,=-]*$/;
// A terminal or a browser would not pass these on unchanged.
const UNPRINTABLE = /(?! )[\p{C}\p{Z}]/gu;

// The daemon writes a byte of a name that is not UTF-8 as a character of this range.
const ESCAPED_BYTE = /[\u{10ff80}-\u{10ffff}]/gu;

/** For an argument that is a path, and not text. A lone surrogate stands for each such byte. */
const withRawBytes = (path) => path.replace(ESCAPED_BYTE, (escaped) => escaped[1]);
const bytesOf = (character) => (character.isWellFormed() ? new TextEncoder().encode(character) : [character.charCodeAt(0) & 0xff]);

function shellWord(text) {
  if (PLAIN_WORD.test(text)) return text;
  const escape = (byte) => `\\x${byte.toString(16).padStart(2, "0")}`;
  const spell = (character) => `'$'${[...bytesOf(character)].map(escape).join("")}''`;
  return `'${text.replaceAll("'", "'\\''").replace(UNPRINTABLE, spell)}'`;
}

/** The commands take a path as a glob too, and a file named `*.csv` must not select the others. */
const literal = (path) => path.replaceAll("\\", "\\\\").replace(/[*?[\]{}]/g, "[$&]");

/** A value that starts with a dash would be taken for an option. */
const option = (name, value) => (value.startsWith("-") ? [`${name}=${value}`] : [name, value]);

/** The next steps in one pipeline. Each is a `label`, and may have a `command`. */
export class Steps {
  constructor(daemonOptions, pipeline) {
    this.options = [...daemonOptions.arguments, ...option("--pipeline", pipeline)];
  }

  #step(label, ...words) {
    return { label, command: ["tailsift", ...words, ...this.options].map(shellWord).join(" ") };
  }

  check() {
    return [this.#step("Check the configuration, the brokers and the source", "check")];
  }

  rejected(path) {
    return [this.#step("Deliver a corrected file, or publish this one all the same", "files", "accept", withRawBytes(literal(path)))];
  }

  failed(path) {
    const filter = ["--kind", "unreadable_file", "--path", literal(path)];
    return [this.#step("Deliver a corrected file or fix the configuration. To give up on the file", "dlq", "dismiss", ...filter)];
  }

  letters(kind, column) {
    const filter = ["--kind", kind, ...(column ? option("--column", column) : [])];
    return [
      this.#step("List them", "dlq", "list", ...filter),
      this.#step("After you fix the configuration, publish those that pass", "dlq", "replay", ...filter),
    ];
  }

  fileLetters(kind) {
    return [this.#step("List them all", "dlq", "list", "--kind", kind)];
  }
}

function createStep() {
  const view = instantiate("step");
  view.copy.addEventListener("click", async () => {
    getSelection().selectAllChildren(view.command);
    // Without HTTPS or a loopback address there is no clipboard, and the command stays selected.
    await navigator.clipboard?.writeText(view.command.textContent);
  });
  return view;
}

export class StepList extends List {
  constructor(parent) {
    super(parent, createStep);
  }

  show(steps) {
    super.show(steps, (step) => step.label, (view, step) => {
      setText(view.label, `${step.label}:`);
      setText(view.command, step.command);
    });
  }
}
