// The console's entry point. It shows the app, or asks for an API key if the service refuses a request.
import { Api, ApiContext, CallerContext } from "./lib/api.js";
import { guardClicks } from "./lib/click_guard.js";
import { Drafts, DraftsContext, eraseDrafts } from "./lib/drafts.js";
import { useResource } from "./lib/resource.js";
import { html, render, useEffect, useMemo, useState } from "./lib/ui.js";
import { Shell } from "./pages/shell.js";
import { Unlock } from "./pages/unlock.js";
import { Loaded } from "./parts/states.js";
import { applyTheme } from "./parts/theme.js";
import { Toasts } from "./parts/toasts.js";

const KEY_STORAGE_NAME = "everloop.key";
const root = document.getElementById("console");

function Console() {
  const [key, setKey] = useState(sessionStorage.getItem(KEY_STORAGE_NAME) ?? localStorage.getItem(KEY_STORAGE_NAME));
  const [locked, setLocked] = useState(false);
  const otherTabs = useMemo(() => new BroadcastChannel("everloop.forget"), []);

  /** Ask for a key again. The drafts are kept, in case the next key is the same tenant's. */
  function lock() {
    sessionStorage.removeItem(KEY_STORAGE_NAME);
    localStorage.removeItem(KEY_STORAGE_NAME);
    setLocked(true);
  }

  function forget() {
    eraseDrafts();
    lock();
  }

  function forgetEverywhere() {
    otherTabs.postMessage(null);
    forget();
  }

  function unlock(newKey, remember) {
    (remember ? localStorage : sessionStorage).setItem(KEY_STORAGE_NAME, newKey);
    setKey(newKey);
    setLocked(false);
  }

  useEffect(() => guardClicks(root), []);
  useEffect(() => {
    otherTabs.onmessage = forget;
    return () => otherTabs.close();
  }, []);

  const api = useMemo(() => new Api(key, lock), [key]);
  if (locked) return html`<${Unlock} onUnlock=${unlock} />`;
  return html`<${ApiContext.Provider} value=${api}><${Unlocked} onLock=${key && forgetEverywhere} /><//>`;
}

function Unlocked({ onLock }) {
  const caller = useResource((api) => api.get("/me"), [], { onlyInputs: true });
  const tenant = caller.data?.tenant;
  const drafts = useMemo(() => tenant && new Drafts(tenant), [tenant]);
  useEffect(() => {
    const askFirst = (event) => drafts?.hasUnsaved && event.preventDefault();
    addEventListener("beforeunload", askFirst);
    return () => removeEventListener("beforeunload", askFirst);
  }, [drafts]);
  if (!drafts) return html`<main class="page"><${Loaded} resource=${caller} /></main>`;
  return html`
    <${CallerContext.Provider} value=${caller.data}>
      <${DraftsContext.Provider} value=${drafts}>
        <${Toasts}><${Shell} onLock=${onLock} /><//>
      <//>
    <//>
  `;
}

applyTheme();
render(html`<${Console} />`, root);
