// Keeps a list scrolled to what the reader asked for, however it and the page around it grow, until the reader moves.
import type { RefObject } from 'preact';
import { useLayoutEffect, useRef } from 'preact/hooks';

export type Aim = 'end' | 'start' | 'step' | undefined;

const READER_EVENTS = ['wheel', 'touchmove', 'pointerdown', 'keydown'];

/** A step is in view if this much of it is. */
const VISIBLE_PIXELS = 80;

function showStep(list: HTMLElement): void {
  const step = list.querySelector<HTMLElement>('[aria-current]');
  if (!step) return;
  list.scrollTop = step.offsetTop - 12;
  // In a narrow window the list is below the tree.
  const { top, height } = step.getBoundingClientRect();
  if (top < 0 || top + Math.min(height, VISIBLE_PIXELS) > innerHeight)
    list.parentElement?.scrollIntoView({ block: 'end' });
}

/** `ready` is whether the list holds the steps that it should. */
export function useAim(scroller: RefObject<HTMLElement | null>, first: Aim, ready: boolean) {
  const aim = useRef<Aim>(first);
  const isReady = useRef(ready);
  isReady.current = ready;

  function follow(): void {
    const list = scroller.current;
    if (!list || !isReady.current) return;
    if (aim.current === 'end') list.scrollTop = list.scrollHeight;
    if (aim.current === 'step') showStep(list);
    if (aim.current !== 'start') return;
    list.scrollTop = 0;
    aim.current = undefined;
  }

  useLayoutEffect(follow);
  useLayoutEffect(() => {
    const list = scroller.current;
    const observer = new ResizeObserver(follow);
    for (const element of [document.body, list, list?.querySelector('ol')]) if (element) observer.observe(element);
    const release = () => {
      if (aim.current === 'step' && isReady.current) aim.current = undefined;
    };
    for (const type of READER_EVENTS) addEventListener(type, release, { capture: true, passive: true });
    return () => {
      observer.disconnect();
      for (const type of READER_EVENTS) removeEventListener(type, release, { capture: true });
    };
  }, []);
  return aim;
}
