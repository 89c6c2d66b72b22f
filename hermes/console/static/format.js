// Numbers and times, as the browser's language writes them.

const compact = new Intl.NumberFormat(undefined, { notation: "compact", maximumFractionDigits: 1 });
const relative = new Intl.RelativeTimeFormat("en", { numeric: "auto" });
const UNITS = { day: 86400, hour: 3600, minute: 60 };

export const count = (number) => number.toLocaleString();
export const brief = (number) => compact.format(number);
export const plural = (number, noun) => `${count(number)} ${noun}${number === 1 ? "" : "s"}`;
export const capital = (word) => word.charAt(0).toUpperCase() + word.slice(1);
export const sum = (rows, field) => rows.reduce((total, row) => total + row[field], 0);

export function money(amount) {
  return amount ? `$${amount.toFixed(amount < 0.01 ? 4 : 2)}` : "–";
}

export function moment(seconds) {
  return new Date(seconds * 1000).toLocaleString([], { dateStyle: "medium", timeStyle: "short" });
}

export function fromNow(seconds) {
  const offset = seconds - Date.now() / 1000;
  const [unit, size] = Object.entries(UNITS).find(([, size]) => Math.abs(offset) >= size) ?? [];
  if (!unit) return offset > 1 ? "within a minute" : "just now";
  return relative.format(Math.round(offset / size), unit);
}

/** A day such as 2030-01-31, which is in UTC. */
export function day(iso) {
  return new Date(iso).toLocaleDateString([], { month: "short", day: "numeric", timeZone: "UTC" });
}
