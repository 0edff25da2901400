// Hooks that load data from the API and keep it up to date.
import { useApi, useCaller } from "./api.js";
import { useEffect, useState } from "./ui.js";

const CHANGED = "everloop:changed";
const RETRY_MS = 3000;

/** Tell the resources on the page to load again. */
export const announceChange = () => dispatchEvent(new Event(CHANGED));

/**
 * Call `load(api)` and return `{data, error}`. It loads again when `inputs` change, when the tab becomes visible, every
 * `pollMs` while it is visible or `whileHidden` is set, and after `announceChange` unless `onlyInputs` is set.
 * Loads never overlap, and the old data stays until the new data arrives.
 */
export function useResource(load, inputs, { pollMs, onlyInputs, whileHidden } = {}) {
  const api = useApi();
  const [state, setState] = useState({});
  useEffect(() => {
    const lifetime = new AbortController();
    let timer, loading, stale;
    async function refresh() {
      stale = loading;
      if (loading) return;
      clearTimeout(timer);
      loading = true;
      const outcome = await load(api).then(
        (data) => ({ data, error: null }),
        (error) => ({ error }),
      );
      loading = false;
      if (lifetime.signal.aborted) return;
      setState((before) => ({ ...before, ...outcome }));
      const wait = pollMs ?? (outcome.error?.isRetryable && RETRY_MS);
      if (stale) refresh();
      else if (wait) timer = setTimeout(whileHidden ? refresh : refreshIfVisible, wait);
    }
    const refreshIfVisible = () => document.hidden || refresh();
    if (!onlyInputs) addEventListener(CHANGED, refresh, { signal: lifetime.signal });
    document.addEventListener("visibilitychange", refreshIfVisible, { signal: lifetime.signal });
    refresh();
    return () => {
      lifetime.abort();
      clearTimeout(timer);
    };
  }, [api, pollMs, ...inputs]);
  return state;
}

/** Load a list from the API. `more` loads one more page, and is null on the last page. */
export function useList(route, query = {}, pollMs, options) {
  const [pages, setPages] = useState(1);
  const fullQuery = { ...query, limit: (query.limit ?? 50) * pages };
  const { data, error } = useResource((api) => api.list(route, fullQuery), [route, JSON.stringify(fullQuery)], {
    pollMs,
    ...options,
  });
  return { data: data?.data, error, more: data?.next_cursor ? () => setPages(pages + 1) : null };
}

/** Return true if the caller is the admin of several tenants, and so can compare them. */
export function useHasTenants() {
  const { is_admin } = useCaller();
  const load = async (api) => is_admin && (await api.get("/tenants", { limit: 2 })).data.length > 1;
  return Boolean(useResource(load, [is_admin], { onlyInputs: true }).data);
}
