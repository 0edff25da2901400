// The inspector, whose tabs show what a session holds besides its conversation.
import { link, useRoute } from "../lib/route.js";
import { html, useEffect, useRef, useState } from "../lib/ui.js";
import { IconButton, RadioGroup } from "../parts/controls.js";
import { Children } from "./children.js";
import { Context } from "./context.js";
import { Entries } from "./entries.js";
import { Hooks } from "./hooks.js";
import { Tasks } from "./tasks.js";
import { Timers } from "./timers.js";

const PANELS = { Context, Timers, Entries, Hooks, Children, Tasks };
const STORAGE_NAME = "everloop.inspector";
// This width must match inspector.css. On a narrower screen, the inspector replaces the conversation.
const isWideScreen = () => matchMedia("(min-width: 1200px)").matches;

/**
 * Return `[isOpen, setOpen]`. On a wide screen, the choice survives a reload. On a narrow one the inspector is like a
 * page of its own, so it is in the URL, and Back closes it.
 */
export function useInspector(id) {
  const [isBeside, setIsBeside] = useState(localStorage.getItem(STORAGE_NAME) !== "closed");
  const isInUrl = useRoute().view === "inspector";
  const cameFromChat = useRef(false);
  function change(open) {
    if (isWideScreen()) {
      setIsBeside(open);
      localStorage.setItem(STORAGE_NAME, open ? "open" : "closed");
    } else if (open) {
      cameFromChat.current = true;
      location.assign(`${link("sessions", id)}/inspector`);
    } else if (cameFromChat.current) history.back();
    else location.replace(link("sessions", id));
  }
  return [isWideScreen() ? isBeside : isInUrl, change];
}

export function Inspector({ onClose, ...panelProps }) {
  const [name, setName] = useState("Context");
  const element = useRef();
  const options = Object.fromEntries(Object.keys(PANELS).map((panel) => [panel, panel]));
  useEffect(() => {
    if (!isWideScreen()) element.current.querySelector(":checked").focus();
  }, []);
  return html`
    <aside ref=${element} class="inspector" aria-label="Inspector">
      <header>
        <${RadioGroup} kind="tabs" label="Panel" options=${options} value=${name} onChange=${setName} />
        <${IconButton} icon="close" label="Close the inspector" onClick=${onClose} />
      </header>
      <div class="panel"><${PANELS[name]} ...${panelProps} /></div>
    </aside>
  `;
}
