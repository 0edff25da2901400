// Formats numbers, times and names for display.
const COMPACT = new Intl.NumberFormat("en", { notation: "compact", maximumFractionDigits: 1 });
const RELATIVE = new Intl.RelativeTimeFormat("en", { style: "narrow" });
const UNITS = [
  ["year", 31_536_000],
  ["day", 86_400],
  ["hour", 3600],
  ["minute", 60],
];

export const number = (value) => value.toLocaleString("en");
export const compact = (value) => COMPACT.format(value);
export const count = (value, one, many = `${one}s`) => `${number(value)} ${value === 1 ? one : many}`;
export const humanize = (name) => name.replaceAll("_", " ");
export const textOf = (content) => content.map((part) => part.text ?? `[${humanize(part.type)}]`).join("");

export function bytes(size) {
  if (size < 1000) return count(size, "byte");
  return size < 999_500 ? `${Math.round(size / 1000)} kB` : `${compact(size / 1e6)} MB`;
}

export function dollars(value) {
  if (value == null) return "–";
  const digits = value > 0 && value < 1 ? { maximumSignificantDigits: 2 } : {};
  return value.toLocaleString("en", { style: "currency", currency: "USD", ...digits });
}

export function relative(time) {
  const seconds = (new Date(time) - Date.now()) / 1000;
  const [unit, size] = UNITS.find(([, size]) => Math.abs(seconds) >= size) ?? [];
  if (unit) return RELATIVE.format(Math.round(seconds / size), unit);
  return seconds < 2 ? "just now" : RELATIVE.format(Math.round(seconds), "second");
}
