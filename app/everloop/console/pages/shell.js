// The console's layout: the sidebar, and the page that the URL names.
import { useList } from "../lib/resource.js";
import { useRoute } from "../lib/route.js";
import { html, useEffect, useErrorBoundary, useRef, useState } from "../lib/ui.js";
import { Button } from "../parts/controls.js";
import { ErrorMessage } from "../parts/states.js";
import { MenuContext, TopBar } from "../parts/top_bar.js";
import { SessionPage } from "../session/page.js";
import { Agents } from "./agents.js";
import { Failed } from "./failed.js";
import { Inbox } from "./inbox.js";
import { Projects } from "./projects.js";
import { Sidebar } from "./sidebar.js";
import { Start } from "./start.js";
import { Triggers } from "./triggers.js";
import { Usage } from "./usage.js";
import { Workflows } from "./workflows.js";

const PAGES = new Map([
  ["sessions", SessionPage],
  ["inbox", Inbox],
  ["failed", Failed],
  ["workflows", Workflows],
  ["triggers", Triggers],
  ["projects", Projects],
  ["usage", Usage],
  ["agents", Agents],
]);
const POLL_MS = 4000;

export function Shell({ onLock }) {
  const route = useRoute();
  const [menuIsOpen, setMenuIsOpen] = useState(false);
  const main = useRef();
  const pending = useList("/pending", {}, POLL_MS, { whileHidden: true });
  const forPeople = pending.data?.filter((call) => call.kind !== "timer").length;
  const waiting = forPeople ? `${forPeople}${pending.more ? "+" : ""}` : "";
  const Page = (route.page !== "sessions" || route.id ? PAGES.get(route.page) : null) ?? Start;
  useEffect(() => setMenuIsOpen(false), [route.page, route.id]);
  return html`
    <div class="shell ${menuIsOpen ? "menu-open" : ""}">
      <${Button} kind="primary skip" onClick=${() => main.current.focus()}>Skip to the page<//>
      <${Sidebar}
        route=${route}
        waiting=${waiting}
        pending=${pending.data}
        isOpen=${menuIsOpen}
        onClose=${() => setMenuIsOpen(false)}
        onLock=${onLock}
      />
      <main ref=${main} tabindex="-1">
        <${MenuContext.Provider} value=${{ open: () => setMenuIsOpen(true), waiting }}>
          <${ErrorBoundary} key="${route.page}/${route.id}"><${Page} id=${route.id} pending=${pending} /><//>
        <//>
      </main>
    </div>
  `;
}

/** Show an error in place of a page that fails to render, so that the sidebar keeps working. */
function ErrorBoundary({ children }) {
  const [error] = useErrorBoundary((thrown) => console.error(thrown));
  return error
    ? html`<${TopBar} title="This page cannot be shown" />
        <div class="page"><${ErrorMessage} error=${error} /></div>`
    : children;
}
