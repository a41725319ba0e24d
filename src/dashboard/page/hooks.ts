import type { RefObject } from 'preact';
import { useEffect, useLayoutEffect, useRef, useState } from 'preact/hooks';
import { describeError, type ErrorInfo, messageOf } from '../../core/errors.js';

/** A hidden tab still polls, since its title counts what waits for a person. */
const HIDDEN_SLOWDOWN = 10;

/**
 * Runs `task` now, whenever `key` changes, and `intervalMs` after each run. Runs never overlap,
 * so a slow ledger is asked less often. Returns the last run's error.
 */
export function usePoll(task: () => Promise<void>, intervalMs: number, key?: unknown): ErrorInfo | undefined {
  const [error, setError] = useState<ErrorInfo>();
  const poll = useRef({ task, due: true, wake() {} }).current;
  poll.task = task;

  useLayoutEffect(() => {
    poll.due = true;
    poll.wake();
  }, [key]);

  useLayoutEffect(() => {
    let mounted = true;
    const wake = () => poll.wake();
    async function loop() {
      while (mounted) {
        poll.due = false;
        setError(await poll.task().then(() => undefined, describeError));
        if (poll.due) continue;
        await new Promise<void>((resolve) => {
          poll.wake = resolve;
          setTimeout(resolve, document.hidden ? intervalMs * HIDDEN_SLOWDOWN : intervalMs);
        });
      }
    }
    void loop();
    document.addEventListener('visibilitychange', wake);
    return () => {
      mounted = false;
      document.removeEventListener('visibilitychange', wake);
    };
  }, []);

  return error;
}

/** Renders again every `intervalMs` while `active`, for what changes with time alone. */
export function useTick(active: boolean, intervalMs: number): void {
  const [, tick] = useState(0);
  useEffect(() => {
    const timer = active ? setInterval(() => tick((count) => count + 1), intervalMs) : undefined;
    return () => clearInterval(timer);
  }, [active]);
}

export function useSize(element: RefObject<HTMLElement | null>): { width: number; height: number } {
  const [size, setSize] = useState({ width: 0, height: 0 });
  useLayoutEffect(() => {
    const { current } = element;
    if (!current) return;
    const observer = new ResizeObserver(() => setSize({ width: current.clientWidth, height: current.clientHeight }));
    observer.observe(current);
    return () => observer.disconnect();
  }, []);
  return size;
}

/** Something that a person asks for: one at a time, with its failure kept to be shown. */
export function useAction() {
  const [state, setState] = useState<{ busy?: true; error?: string }>({});
  async function run(work: () => Promise<unknown>): Promise<void> {
    if (state.busy) return;
    setState({ busy: true });
    try {
      await work();
      setState({});
    } catch (error) {
      setState({ error: messageOf(error) });
    }
  }
  return { ...state, run };
}
