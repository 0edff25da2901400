// A hook for requests that change something.
import { useToast } from "../parts/toasts.js";
import { REACHED, useApi } from "./api.js";
import { useDrafts } from "./drafts.js";
import { announceChange } from "./resource.js";
import { useEffect, useRef, useState } from "./ui.js";

const BACK = { message: "The service is back. That was not confirmed, and it is safe to try again.", isNotice: true };

const newKey = () => crypto.getRandomValues(new Uint32Array(4)).join("-");

/**
 * Return `[run, busy, error]`. `run(work)` calls `work(api)` unless a call is running, then reloads the page's data.
 * An error is also shown as a toast, unless `inline` says that the caller shows it.
 *
 * Until `work` succeeds, a request that it repeats has the same idempotency key, so it takes effect once. With a
 * `draft`, the keys are kept with that draft, and so survive a reload. If `work` has undone its earlier requests, it
 * sets `startsOver` on the error that it throws.
 *
 * An action that only brings about a state, such as Stop, sets `isSafeToRepeat` and gets new keys each time. With its
 * old key, it would do nothing to whatever has started since.
 */
export function useAction({ draft, inline, isSafeToRepeat } = {}) {
  const [api, drafts, toast] = [useApi(), useDrafts(), useToast()];
  const [running, ownKeys, dismiss] = [useRef(false), useRef({}), useRef()];
  const [busy, setBusy] = useState(false);
  const [error, setError] = useState(null);

  const keys = () => (draft ? (drafts.get(draft.name).keys ?? {}) : ownKeys.current);
  const setKeys = (kept) => (draft ? drafts.update(draft.name, { keys: kept }) : (ownKeys.current = kept));
  function keyFor(request) {
    if (!keys()[request]) setKeys({ ...keys(), [request]: newKey() });
    return keys()[request];
  }

  function report(failure) {
    setError(failure);
    dismiss.current?.();
    dismiss.current = failure && !inline ? toast(failure.message, failure.isNotice ? "" : "bad") : null;
  }

  useEffect(() => {
    if (!error?.isOutage) return;
    const onReached = () => running.current || report(BACK);
    addEventListener(REACHED, onReached);
    return () => removeEventListener(REACHED, onReached);
  }, [error]);

  async function run(work) {
    if (running.current) return;
    setBusy((running.current = true));
    if (isSafeToRepeat) setKeys({});
    let wasReplayed;
    try {
      await work(api.withKeys({ keyFor, onAnswer: (isReplay) => (wasReplayed = isReplay) }));
      if (Object.keys(keys()).length) setKeys({});
      report(null);
      if (wasReplayed) toast("The earlier try had worked, so it was not done again.");
    } catch (failure) {
      if (failure.startsOver) setKeys({});
      report(failure);
    } finally {
      setBusy((running.current = false));
      announceChange();
    }
  }
  return [run, busy, error];
}
