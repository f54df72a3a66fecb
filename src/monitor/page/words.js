// Numbers, sizes, times and paths as words.

export const whole = new Intl.NumberFormat("en").format;
export const brief = new Intl.NumberFormat("en", { notation: "compact", maximumSignificantDigits: 3 }).format;
export const percent = new Intl.NumberFormat("en", { style: "percent", maximumSignificantDigits: 3 }).format;
const clock = new Intl.DateTimeFormat("en-GB", { timeStyle: "medium" }).format;
const day = new Intl.DateTimeFormat("en-GB", { dateStyle: "medium" }).format;

export const counted = (count, noun) => `${whole(count)} ${noun}${count === 1 ? "" : "s"}`;
export const phrases = (...parts) => parts.filter(Boolean).join(" · ");
export const perSecond = (rate) => brief(Math.round(rate * 10) / 10);

export function bytes(count) {
  const units = ["B", "KiB", "MiB", "GiB", "TiB", "PiB"];
  const power = Math.min(Math.floor(Math.log2(Math.max(count, 1)) / 10), units.length - 1);
  const scaled = count / 1024 ** power;
  return `${scaled.toFixed(power > 0 && scaled < 100 ? 1 : 0)} ${units[power]}`;
}

export function duration(ms) {
  const seconds = Math.round(ms / 1000);
  if (seconds < 120) return `${seconds} s`;
  if (seconds < 7200) return `${Math.round(seconds / 60)} min`;
  if (seconds < 172_800) return `${Math.round(seconds / 3600)} h`;
  return `${Math.round(seconds / 86_400)} days`;
}

export function ago(time, now) {
  const ms = now - Date.parse(time);
  return ms < 5000 ? "just now" : `${duration(ms)} ago`;
}

/** A time in the browser's zone, with its date unless that is today. */
export function moment(time, now) {
  const date = new Date(time);
  return day(date) === day(now) ? clock(date) : `${day(date)} ${clock(date)}`;
}

/** A path without the folders that the pipeline's source already names. */
export function shortPath(path, source) {
  const fixed = source.split(/[*?[{]/)[0];
  const roots = [`${fixed}/`, fixed.slice(0, fixed.lastIndexOf("/") + 1)];
  return path.slice(roots.find((root) => path.startsWith(root))?.length ?? 0);
}
