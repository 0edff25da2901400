// Parses and lays out JSON without rounding the integers that are too large for a JavaScript number.
const TOKEN = /"[^"\\]*(?:\\.[^"\\]*)*"|\{\s*\}|\[\s*\]|[{}[\],:]|[^\s"{}[\],:]+/g;
const BIDI_CONTROLS = /[\u202a-\u202e\u2066-\u2069]/g;
const MAX_INDENT = 16;

const keepDigits = (_, value, { source }) =>
  typeof value === "number" && Math.abs(value) > Number.MAX_SAFE_INTEGER ? JSON.rawJSON(source) : value;

/** Parse JSON. A very large number becomes an object that `JSON.stringify` writes with the same digits. */
export const parseJson = (text) => JSON.parse(text, keepDigits);

/** Parse JSON, or return undefined if the text is not JSON. */
export function tryParseJson(text) {
  try {
    return parseJson(text);
  } catch {
    return undefined;
  }
}

/** Parse a JSON object that a person typed, or throw an error that calls it `what`. */
export function parseJsonObject(text, what) {
  let value;
  try {
    value = parseJson(text.trim() || "{}");
  } catch (error) {
    throw new Error(`${what} is not JSON: ${error.message}`);
  }
  if (value === null || typeof value !== "object" || Array.isArray(value) || JSON.isRawJSON(value))
    throw new Error(`${what} must be a JSON object.`);
  return value;
}

/** Escape the bidirectional control characters, which could disguise what an approval runs. */
export const escapeBidi = (text) => text.replace(BIDI_CONTROLS, (mark) => `\\u${mark.charCodeAt(0).toString(16)}`);

/** Indent JSON token by token, so that every value stays as it was written. Other text is kept. */
export function formatJson(text) {
  if (tryParseJson(text) === undefined) return escapeBidi(text);
  let depth = 0;
  const newLine = (step) => `\n${"  ".repeat(Math.min((depth += step), MAX_INDENT))}`;
  const laidOut = text.match(TOKEN).map((token) => {
    if (token === "{" || token === "[") return token + newLine(1);
    if (token === "}" || token === "]") return newLine(-1) + token;
    return token === "," ? token + newLine(0) : token === ":" ? ": " : token;
  });
  return escapeBidi(laidOut.join(""));
}

/** Return text as it is, and any other value as indented JSON. */
export const asText = (value) => (typeof value === "string" ? value : JSON.stringify(value, null, 2));
