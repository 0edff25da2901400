// The values of one tool's form. They are the tool's `spec` and the `edits` of its fields, or else its `json` as text.
// Only an edited field is written again, so everything else is saved exactly as it was stored.
import { asText } from "../lib/json.js";
import { filterFields, invalid, isSame, parseField, withoutNulls } from "./values.js";

const items = (text, separator) => text.split(separator).flatMap((item) => item.trim() || []);
const selectorOf = (choice) => choice.operation ?? choice;

function fromRows(rows, field, valueOf) {
  const names = rows.map(({ name }) => name.trim());
  const twice = names.find((name, position) => names.indexOf(name) !== position);
  if (twice !== undefined) throw invalid(field, `two have the name ${twice}`);
  return Object.fromEntries(rows.map((row, position) => [names[position], valueOf(row)]));
}

// `read` turns a stored value into that of its control. `write` also gets the stored value, and the field's path.
const TEXT = { read: (value) => asText(value ?? ""), write: (text) => text.trim() || null };
const REQUIRED_TEXT = { ...TEXT, write: (text) => text.trim() };
const FLAG = { ...TEXT, write: (text) => (text ? text === "true" : null) };
const CONVERSIONS = {
  description: REQUIRED_TEXT,
  // An empty string removes a secret, where null would keep it.
  secret: REQUIRED_TEXT,
  read_only: FLAG,
  background: FLAG,
  public: FLAG,
  private: FLAG,
  trust_hints: FLAG,
  attach: FLAG,
  timeout_seconds: { ...TEXT, write: (text) => (text ? Number(text) : null) },
  only: { read: (names) => names?.join(", ") ?? "", write: (text) => (text.trim() ? items(text, ",") : null) },
  resolved: { read: () => "keep", write: () => null },
  approval: {
    read: (approval) => (approval ? (approval.by ?? "operator") : ""),
    write: (by, stored) => (by ? { ...stored, by, ...(by === "operator" && { edit_by: by }) } : null),
  },
  operations: {
    read: (choices) => (choices ?? []).map(selectorOf).join("\n"),
    write: (text, stored) => items(text, "\n").map((line) => stored?.find((one) => selectorOf(one) === line) ?? line),
  },
  headers: {
    read: (headers) => Object.entries(headers ?? {}).map(([name, value]) => ({ name, value })),
    write: (rows, _, field) => fromRows(rows, field, ({ value }) => value.trim()),
  },
  parameters: {
    read: (stored) =>
      Object.entries(stored?.properties ?? {}).map(([name, schema]) => ({
        name,
        schema,
        isRequired: requiredBy(stored).includes(name),
      })),
    write(rows, stored = { type: "object" }, field) {
      const undescribed = requiredBy(stored).filter((name) => !(name in (stored.properties ?? {})));
      const required = [...undescribed, ...rows.filter((row) => row.isRequired).map(({ name }) => name.trim())];
      const properties = fromRows(rows, field, ({ schema }) => schema);
      return { ...stored, properties, required: required.length ? required : undefined };
    },
  },
};

const requiredBy = (schema) => (Array.isArray(schema.required) ? schema.required : []);
const conversionOf = (field) => CONVERSIONS[field] ?? TEXT;
const storedValue = ({ spec }, field) => conversionOf(field).read(spec[field]);

export const toToolForm = (spec, key) => ({ key, spec, edits: {} });
export const valueOf = (form, field) => form.edits[field] ?? storedValue(form, field);

export function withEdits(form, fields) {
  const edits = filterFields({ ...form.edits, ...fields }, (value, field) => !isSame(value, storedValue(form, field)));
  return { ...form, edits };
}

/** Return the tool that a form describes. `path` is its place in the spec, for errors. */
export function toTool({ spec, edits, json }, path) {
  if (json !== undefined) return parseField(json, path);
  const write = ([field, value]) => [
    field,
    conversionOf(field).write(value, spec[field], path ? `${path}.${field}` : field),
  ];
  return withoutNulls({ ...spec, ...Object.fromEntries(Object.entries(edits).map(write)) });
}
