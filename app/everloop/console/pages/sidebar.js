// The sidebar, with links to the pages and a searchable list of sessions.
import { path, useCaller } from "../lib/api.js";
import { useList, useResource } from "../lib/resource.js";
import { link } from "../lib/route.js";
import { html, useEffect, useRef, useState } from "../lib/ui.js";
import { IconButton, RadioGroup } from "../parts/controls.js";
import { Icon } from "../parts/icon.js";
import { Loaded, RelativeTime, Status, statusOf } from "../parts/states.js";
import { ThemeSwitch } from "../parts/theme.js";

const NAV_LINKS = [
  ["", "plus", "New session"],
  ["inbox", "inbox", "Inbox"],
  ["failed", "alert", "Failed sends"],
  ["workflows", "flow", "Workflows"],
  ["triggers", "bolt", "Triggers"],
  ["projects", "folder", "Projects"],
  ["usage", "chart", "Usage"],
  ["agents", "agent", "Agents"],
];
const STATUSES = { "": "All", running: "Running", waiting: "Waiting", idle: "Idle" };
const POLL_MS = 4000;
const MAX_SEARCHED = 1000;

export function Sidebar({ route, waiting, pending, isOpen, onClose, onLock }) {
  const element = useRef();
  const { tenant } = useCaller();
  useEffect(() => {
    if (isOpen) element.current.querySelector("button").focus();
  }, [isOpen]);
  return html`
    <nav
      ref=${element}
      class="sidebar"
      aria-label="Console"
      onClick=${(event) => event.target.closest("a") && onClose()}
      onKeyDown=${(event) => event.key === "Escape" && onClose()}
    >
      <header>
        <a class="brand" href="#/"><img src="console/icon.svg" alt="" width="24" height="24" />Everloop</a>
        <span class="tag tenant" title="The tenant that you are working in"><span class="name">${tenant}</span></span>
        <${IconButton} kind="narrow-only" icon="close" label="Close the menu" onClick=${onClose} />
      </header>
      <div class="places">
        ${NAV_LINKS.map(
          ([page, icon, label]) => html`
            <a href=${link(page)} aria-current=${route.page === page ? "page" : null}>
              <${Icon}
                name=${icon}
              />${label}${page === "inbox" && waiting && html`<span class="tally">${waiting}</span>`}
            </a>
          `,
        )}
      </div>
      <${Sessions} pending=${pending} current=${route.page === "sessions" && route.id} />
      <footer>
        <a class="button quiet" href="docs" target="_blank"><${Icon} name="book" />API reference</a>
        ${onLock && html`<${IconButton} icon="lock" label="Forget the key" onClick=${onLock} />`}
        <${ThemeSwitch} />
      </footer>
    </nav>
  `;
}

/** Load the sessions that are idle and still wait for a person, because one of their background tasks does. */
function useWaitingInBackground(pending, listed) {
  const known = new Set(listed?.map(({ id }) => id));
  const ids = listed ? [...new Set(pending?.map((call) => call.session_id))].filter((id) => !known.has(id)) : [];
  const load = (api) => Promise.all(ids.map((id) => api.get(path`/sessions/${id}`)));
  const found = useResource(load, [ids.join()], { onlyInputs: true }).data ?? [];
  return found.filter((session) => ids.includes(session.id) && !session.lineage);
}

function Sessions({ pending, current }) {
  const [status, setStatus] = useState("");
  const [typed, setTyped] = useState("");
  const searchTerm = typed.trim().toLowerCase();
  const sessions = useList(
    "/sessions",
    { status, limit: searchTerm ? MAX_SEARCHED : 50 },
    searchTerm ? undefined : POLL_MS,
  );
  const inBackground = useWaitingInBackground(pending, status === "waiting" ? sessions.data : null);
  function matches(session) {
    const text = [session.title, session.id, session.user].join(" ").toLowerCase();
    const waits = status === "idle" && statusOf(session) === "waiting";
    return !waits && searchTerm.split(/\s+/).every((word) => text.includes(word));
  }
  const empty = html`<p class="hint">
    ${searchTerm || status ? "No session matches." : "Sessions will be listed here."}
  </p>`;
  return html`
    <div class="finder">
      <label class="search">
        <${Icon} name="search" />
        <input
          type="search"
          aria-label="Find a session"
          placeholder="Find a session"
          onInput=${(event) => setTyped(event.target.value)}
        />
      </label>
      <${RadioGroup} label="Status" options=${STATUSES} value=${status} onChange=${setStatus} />
    </div>
    <div class="sessions">
      <${Loaded} resource=${{ ...sessions, data: sessions.data?.concat(inBackground).filter(matches) }} empty=${empty}>
        ${(found) =>
          html`<ul aria-label="Sessions">
            ${found.map((session) => html`<${Row} key=${session.id} session=${session} isCurrent=${session.id === current} />`)}
          </ul>`}
      <//>
    </div>
  `;
}

function Row({ session, isCurrent }) {
  const status = statusOf(session);
  return html`
    <li>
      <a href=${link("sessions", session.id)} aria-current=${isCurrent ? "page" : null}>
        <span class="name">${session.title || session.id}</span>
        <span class="meta">
          <span class="name">${session.agent ?? "inline agent"}</span><${RelativeTime} time=${session.last_active_at} />
          ${session.user && session.unread > 0 && html`<span title="Replies that its user has not read">${session.unread} unread</span>`}
          ${status !== "idle" && html`<${Status} value=${status} />`}
        </span>
      </a>
    </li>
  `;
}
