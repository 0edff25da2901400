// The console's icons, as SVG paths on a 20 by 20 grid.
import { html } from "../lib/ui.js";

const circle = (x, y, r) => `M${x - r} ${y}a${r} ${r} 0 1 0 ${2 * r} 0a${r} ${r} 0 1 0 ${-2 * r} 0`;
const SHAPES = {
  again: "M16.5 10a6.5 6.5 0 1 1-2-4.7M15 2.5v3.3h-3.3",
  agent: "M5 7h10a2 2 0 0 1 2 2v5a2 2 0 0 1-2 2H5a2 2 0 0 1-2-2V9a2 2 0 0 1 2-2zM10 7V3.5M7.5 11v1M12.5 11v1",
  alert: "M10 3l7.5 13.5h-15zM10 8.5v3.5M10 14.2v.1",
  bolt: "M11 2.5L4.5 11.5H9.5L9 17.5l6.5-9h-5z",
  book: "M10 5.5C8 4 5.5 3.8 3 4.2V15c2.5-.4 5-.2 7 1.3 2-1.5 4.5-1.7 7-1.3V4.2C14.5 3.8 12 4 10 5.5v10.8",
  chart: "M4 16.5v-6M10 16.5v-13M16 16.5v-9",
  chat: "M5 4h10a2 2 0 0 1 2 2v6a2 2 0 0 1-2 2H9l-4 3v-3a2 2 0 0 1-2-2V6a2 2 0 0 1 2-2z",
  check: "M4.5 10.5l3.5 3.5 7.5-8",
  chevron: "M8 5l5 5-5 5",
  clip: "M15.5 9.5l-5.3 5.3a3.5 3.5 0 0 1-5-5l6-6a2.3 2.3 0 0 1 3.3 3.3l-5.8 5.8a1.1 1.1 0 0 1-1.6-1.6l5-5",
  clock: `${circle(10, 10, 7)}M10 6v4l2.5 2`,
  close: "M5 5l10 10M15 5L5 15",
  copy: "M7.5 7.5h9v9h-9zM12.5 4.5v-1h-9v9h1",
  down: "M10 4v12M5 11l5 5 5-5",
  edit: "M3.5 16.5l.8-3.7 9.2-9.3 3 3-9.3 9.2zM11.5 5.5l3 3",
  flow: "M7.5 3h5v4h-5zM2.5 13h5v4h-5zM12.5 13h5v4h-5zM10 7v3M5 13v-3h10v3",
  fold: "M3 10h14M7 3.5l3 3 3-3M7 16.5l3-3 3 3",
  folder: "M3 4.5h5l2 2h7v9H3z",
  fork: `${circle(5.5, 4.5, 1.8)}${circle(14.5, 4.5, 1.8)}${circle(10, 15.5, 1.8)}M5.5 6.5c0 5 4.5 2 4.5 7 0-5 4.5-2 4.5-7`,
  hook: `${circle(13, 4, 1.5)}M13 5.5V13a4 4 0 0 1-8 0v-3l2.5 2`,
  inbox: "M3 11l2.2-7h9.6L17 11v5H3zM3 11h4l1 2h4l1-2h4",
  layers: "M10 3l7.5 4L10 11 2.5 7zM2.5 12.5l7.5 4 7.5-4",
  lock: "M4.5 9h11v8h-11zM7 9V6.5a3 3 0 0 1 6 0V9",
  menu: "M3 5.5h14M3 10h14M3 14.5h14",
  moon: "M16.5 12A7 7 0 0 1 8 3.5 7 7 0 1 0 16.5 12z",
  note: "M5 3h7l3.5 3.5V17H5zM8 10h4.5M8 13h4.5",
  panel:
    "M4.5 4h11A1.5 1.5 0 0 1 17 5.5v9a1.5 1.5 0 0 1-1.5 1.5h-11A1.5 1.5 0 0 1 3 14.5v-9A1.5 1.5 0 0 1 4.5 4zM12 4v12",
  pause: "M7 4.5v11M13 4.5v11",
  pin: "M7 3h6l-.7 5 2.7 3.5H5L7.7 8zM10 11.5V17",
  play: "M6.5 4l9 6-9 6z",
  plus: "M10 4v12M4 10h12",
  search: `${circle(9, 9, 5.5)}M13 13l4 4`,
  send: "M10 16V4M5 9l5-5 5 5",
  stop: "M6 6h8v8H6z",
  tool: "M4 6l4 4-4 4M10.5 14.5H16",
  trash: "M3.5 5.5h13M8 5.5V3h4v2.5M5 5.5L6 17h8l1-11.5",
};

export const Icon = ({ name }) =>
  html`<svg class="icon" viewBox="0 0 20 20" aria-hidden="true"><path d=${SHAPES[name]} /></svg>`;
