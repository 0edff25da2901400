// Keeps the reader's place in a conversation: at its end while it grows, or else at the send that they are reading.
import { useDrafts } from "../lib/drafts.js";
import { useLayoutEffect, useRef, useState } from "../lib/ui.js";

const NEAR_END_PX = 60;

/** Return `props` for the element that scrolls, `isAtEnd`, `toStart` and `toEnd`. Each send's element has `data-send`. */
export function usePlace(route, { messages, earlier, loadEarlier }) {
  const [drafts, name] = [useDrafts(), `${route}/place`];
  const scroller = useRef();
  const [lastTop, isRestored] = [useRef(0), useRef(false)];
  const [isAtEnd, setIsAtEnd] = useState(!drafts.get(name).send);
  const follows = useRef(isAtEnd);

  const turns = () => [...scroller.current.querySelectorAll("[data-send]")];
  const topOf = (turn) => turn.getBoundingClientRect().top - scroller.current.getBoundingClientRect().top;
  const isNearEnd = ({ scrollHeight, scrollTop, clientHeight }) =>
    scrollHeight - scrollTop - clientHeight < NEAR_END_PX;

  function follow(atEnd) {
    setIsAtEnd((follows.current = atEnd));
    const turn = atEnd ? null : (turns().findLast((each) => topOf(each) <= 0) ?? turns()[0]);
    if (turn) drafts.update(name, { send: Number(turn.dataset.send), top: topOf(turn) });
    else drafts.discard(name);
  }

  /** Go back to the send that the reader was at, which may be on a page that is not loaded yet. */
  function restore() {
    const { send, top } = drafts.get(name);
    if (!isRestored.current && send && earlier && messages[0].send_index >= send)
      return void loadEarlier().catch(toEnd);
    isRestored.current = true;
    const turn = turns().find((each) => Number(each.dataset.send) === send);
    if (turn) scroller.current.scrollBy(0, topOf(turn) - top);
    else follow(true);
  }

  useLayoutEffect(() => void (messages && restore()), [earlier, Boolean(messages)]);
  // Scroll after a render and not on a resize, so that opening a tool call moves nothing.
  useLayoutEffect(() => {
    const element = scroller.current;
    // The event of the reader's own scroll comes a frame later, and this render must not undo it first.
    if (!follows.current || (element.scrollTop < lastTop.current && !isNearEnd(element))) return;
    element.scrollTo(0, element.scrollHeight);
    lastTop.current = element.scrollTop;
  });

  function onScroll({ currentTarget }) {
    const isUpward = currentTarget.scrollTop < lastTop.current;
    lastTop.current = currentTarget.scrollTop;
    if (isRestored.current) follow(isNearEnd(currentTarget) || (follows.current && !isUpward));
  }
  const onClick = (event) =>
    event.target.closest("summary") && requestAnimationFrame(() => follow(isNearEnd(scroller.current)));

  function toEnd() {
    isRestored.current = true;
    follow(true);
    scroller.current?.scrollTo(0, scroller.current.scrollHeight);
  }

  async function toStart() {
    await loadEarlier(Infinity);
    follows.current = false;
    // The earlier messages are drawn first.
    await new Promise(requestAnimationFrame);
    scroller.current?.scrollTo(0, 0);
  }

  return { props: { ref: scroller, onScroll, onClick }, isAtEnd, toStart, toEnd };
}
