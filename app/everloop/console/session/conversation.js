// Keeps a session's messages and live draft up to date: it loads the newest page, then applies each event.
import { path, useApi } from "../lib/api.js";
import { followEvents } from "../lib/events.js";
import { announceChange } from "../lib/resource.js";
import { useEffect, useReducer } from "../lib/ui.js";

const PAGE_SIZE = 100;
const RETRY_MS = 2000;
const NO_DRAFT = { text: "", reasoning: "" };
const INITIAL_STATE = {
  messages: undefined,
  earlier: null,
  draft: NO_DRAFT,
  progress: {},
  retry: null,
  connected: true,
  error: null,
};
// Any other event means that something else on the page is out of date.
const SELF_CONTAINED_EVENTS = [
  "text.delta",
  "reasoning.delta",
  "draft.reset",
  "model.retrying",
  "tool.started",
  "tool.progress",
  "child.progress",
];

function reduce(state, event) {
  switch (event.type) {
    case "page":
      if (event.from !== state.earlier) return state;
      return {
        ...state,
        error: null,
        earlier: event.next_cursor,
        messages: [...event.data.toReversed(), ...(state.messages ?? [])],
      };
    case "connection":
      return { ...state, ...event.state };
    case "text.delta":
    case "reasoning.delta": {
      const channel = event.type.split(".")[0];
      return { ...state, retry: null, draft: { ...state.draft, [channel]: state.draft[channel] + event.text } };
    }
    case "draft.reset":
      return { ...state, draft: NO_DRAFT };
    case "tool.progress":
      return { ...state, progress: { ...state.progress, [event.tool_call_id]: event.text } };
    case "model.retrying":
      return { ...state, retry: event };
    case "message.created": {
      const draft = event.message.role === "assistant" ? NO_DRAFT : state.draft;
      return { ...state, draft, retry: null, messages: [...state.messages, event.message] };
    }
    case "send.completed":
    case "send.failed":
    case "send.aborted":
      return { ...state, retry: null };
    default:
      return state;
  }
}

/** Return the conversation's state. `earlier` is the cursor of older messages, which `loadEarlier` fetches. */
export function useConversation(id) {
  const api = useApi();
  const [state, dispatch] = useReducer(reduce, INITIAL_STATE);
  const route = path`/sessions/${id}/messages`;

  useEffect(() => {
    const lifetime = new AbortController();
    function onConnected(connected) {
      dispatch({ type: "connection", state: { connected } });
      // While nobody was listening, a send may have ended, or another session may have taken this one's id.
      if (connected) announceChange();
    }
    function onEvent(event) {
      dispatch(event);
      if (!SELF_CONTAINED_EVENTS.includes(event.type)) announceChange();
    }
    async function open() {
      try {
        const newest = await api.get(route, { order: "desc", limit: PAGE_SIZE });
        dispatch({ ...newest, type: "page", from: null });
        await followEvents(api, path`/sessions/${id}/events`, newest.event_cursor, {
          signal: lifetime.signal,
          onEvent,
          onConnected,
        });
      } catch (error) {
        dispatch({ type: "connection", state: { error } });
        if (error.isRetryable && !lifetime.signal.aborted) setTimeout(open, RETRY_MS);
        else announceChange();
      }
    }
    open();
    return () => lifetime.abort();
  }, [api, id]);

  async function loadEarlier(limit = PAGE_SIZE) {
    const query = { order: "desc", limit, cursor: state.earlier };
    if (state.earlier) dispatch({ ...(await api.list(route, query)), type: "page", from: state.earlier });
  }
  return { ...state, loadEarlier };
}
