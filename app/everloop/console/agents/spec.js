// Turns an agent's spec into the values of its form, and back. Whatever has no field of its own is edited as JSON.
import { asText } from "../lib/json.js";
import { toTool, toToolForm } from "./tool_spec.js";
import { filterFields, invalid, isObject, parseField, withoutDefaults, withoutNulls } from "./values.js";

export const LIMITS = {
  max_rounds: "Rounds per send",
  max_cost: "US dollars per send",
  max_cost_per_day: "US dollars per day",
  max_session_tokens: "Tokens per session",
  max_session_cost: "US dollars per session",
};
const OWN_FIELDS = ["model", "instructions", "tools", "permissions"];

/** Return the part of a stored spec that someone chose. It means the same as the whole. */
function shorten(spec, defaults) {
  const own = withoutDefaults(spec, defaults);
  for (const list of ["tools", "hooks"]) own[list] &&= own[list].map(withoutNulls);
  own.verify &&= withoutNulls(own.verify);
  return own;
}

export function toForm(spec, defaults) {
  const { model = "", instructions = "", tools = [], permissions, limits = {}, ...other } = shorten(spec, defaults);
  const otherLimits = filterFields(limits, (_, name) => !(name in LIMITS));
  if (Object.keys(otherLimits).length) other.limits = otherLimits;
  return {
    model,
    instructions,
    tools: tools.map(toToolForm),
    permissions: permissions ?? defaults.permissions,
    ...Object.fromEntries(Object.keys(LIMITS).map((name) => [name, asText(limits[name] ?? "")])),
    other_settings: Object.keys(other).length ? asText(other) : "",
  };
}

/** Return the spec that a form describes, or throw an error that names the field at fault. */
export function toSpec(form) {
  const other = parseField(form.other_settings, "other_settings");
  const { limits = {} } = other;
  if (!isObject(limits)) throw invalid("other_settings", '"limits" must be a JSON object');
  const twice = OWN_FIELDS.find((name) => name in other) ?? Object.keys(LIMITS).find((name) => name in limits);
  if (twice)
    throw invalid("other_settings", `"${twice}" has a field of its own above. Set it there, and remove it here`);
  const ownLimits = Object.keys(LIMITS).filter((name) => form[name] !== "");
  return {
    ...other,
    model: form.model.trim() || null,
    instructions: form.instructions || null,
    tools: form.tools.map((tool, position) => toTool(tool, `tools.${position}`)),
    permissions: form.permissions,
    limits: { ...limits, ...Object.fromEntries(ownLimits.map((name) => [name, Number(form[name])])) },
  };
}
