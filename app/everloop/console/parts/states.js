// Small components that show a status, a time, a figure, or data that is loading, empty or failed.
import { humanize, relative } from "../lib/format.js";
import { html, useEffect, useState } from "../lib/ui.js";
import { Button } from "./controls.js";
import { Icon } from "./icon.js";

const TONES = {
  running: "live",
  queued: "live",
  waiting: "wait",
  unknown: "wait",
  paused: "wait",
  failed: "bad",
  completed: "good",
  done: "good",
  approved: "good",
  accepted: "good",
  refused: "bad",
};
const LABELS = { unknown: "outcome unknown" };

/** Return the status to show. An idle session shows as waiting if a call is pending, or failed if its last send was. */
export function statusOf({ status, pending, last_send }) {
  if (status !== "idle") return status;
  return pending.length ? "waiting" : last_send?.status === "failed" ? "failed" : status;
}

/** Return how a background task ended, or else what it is doing. A task whose call was denied has still completed. */
export const statusOfTask = ({ status, outcome }) => outcome ?? status;

export function Status({ value }) {
  const label = LABELS[value] ?? humanize(value);
  return html`<span class="status ${TONES[value] ?? ""}">${label}</span>`;
}

export function RelativeTime({ time }) {
  const [tick, setTick] = useState(0);
  useEffect(() => {
    const ahead = new Date(time) - Date.now();
    const timer = setTimeout(() => setTick(tick + 1), ahead > 0 && ahead < 90_000 ? 1000 : 30_000);
    return () => clearTimeout(timer);
  }, [time, tick]);
  return html`<time datetime=${time} title=${new Date(time).toLocaleString()}>${relative(time)}</time>`;
}

export const Empty = ({ icon, title, children }) => html`
  <div class="empty">
    <span class="emblem"><${Icon} name=${icon} /></span>
    <strong>${title}</strong>
    <p>${children}</p>
  </div>
`;

/** `children` are buttons that deal with the error. */
export const ErrorMessage = ({ error, children }) =>
  error &&
  html`<div class="fault ${error.isNotice ? "notice" : ""}" role="alert">
    <${Icon} name="alert" /><span>${error.message}</span>${children}
  </div>`;

/** Show a resource's loading, error or empty state. `children` is a function that renders its data. */
export function Loaded({ resource: { data, error, more }, empty, children }) {
  if (data === undefined)
    return error ? html`<${ErrorMessage} error=${error} />` : html`<p class="loading" role="status">Loading…</p>`;
  return html`
    <${ErrorMessage} error=${error} />
    ${empty && data.length === 0 ? empty : children(data)}
    ${more && html`<${Button} kind="quiet more" onClick=${more}>Show more<//>`}
  `;
}

/** Make the function that `Loaded` needs to show a list, from one that shows a row. */
export const rows = (row) => (found) =>
  html`<ul class="rows">
    ${found.map(row)}
  </ul>`;

export const Figure = ({ label, children }) =>
  html`<div class="figure">
    <dt>${label}</dt>
    <dd>${children}</dd>
  </div>`;

/** A list of names and values. A name whose value is empty is left out. */
export const Facts = ({ facts }) => html`
  <dl class="facts">
    ${Object.entries(facts).map(
      ([name, value]) =>
        value &&
        html`<dt>${name}</dt>
          <dd>${value}</dd>`,
    )}
  </dl>
`;

export function Bar({ share }) {
  return html`<span class="bar" aria-hidden="true"><span style=${{ width: `${100 * (share || 0)}%` }} /></span>`;
}
