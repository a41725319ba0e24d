// The waterfall's span of time, and the ways to change it.
import { useState } from 'preact/hooks';
import { type Scale, timeAt, xOf } from './bars.js';
import { duration } from './format.js';

export type Span = Pick<Scale, 'from' | 'to'>;

const MIN_SPAN_MS = 10;
const TICK_PIXELS = 64;
const SECONDS = [1, 2, 5, 10, 15, 30, 60, 120, 300, 600, 900, 1800, 3600, 7200, 21_600, 43_200];
const TICKS_MS = [1, 2, 5, 10, 20, 50, 100, 200, 500, ...SECONDS.map((seconds) => seconds * 1000)];
const DAY_MS = 86_400_000;

/** The span, moved to lie within the whole run. Nothing if it covers all of it, so that it then grows with the run. */
function within({ from, to }: Span, whole: Span): Span | undefined {
  const length = Math.max(MIN_SPAN_MS, to - from);
  if (length >= whole.to - whole.from) return undefined;
  const start = Math.min(Math.max(from, whole.from), whole.to - length);
  return { from: start, to: start + length };
}

export function useZoom(whole: Span) {
  const [zoomed, setZoomed] = useState<Span>();
  const { from, to } = zoomed ?? whole;
  const show = (span: Span) => setZoomed(within(span, whole));
  return {
    from,
    to,
    zoomed: zoomed !== undefined,
    show,
    fit: () => setZoomed(undefined),
    /** Multiplies the span's length by `factor`, keeping the time `around` where it is. */
    scale: (factor: number, around = (from + to) / 2) =>
      show({ from: around - (around - from) * factor, to: around + (to - around) * factor }),
    /** Moves by a fraction of the span's length. */
    pan: (fraction: number) => show({ from: from + (to - from) * fraction, to: to + (to - from) * fraction }),
  };
}

export type Zoom = ReturnType<typeof useZoom>;

function ticksOf({ from, to, width }: Scale, origin: number): { time: number; label: string }[] {
  const least = ((to - from) * TICK_PIXELS) / Math.max(width, 1);
  const step = TICKS_MS.find((ms) => ms >= least) ?? Math.ceil(least / DAY_MS) * DAY_MS;
  const ticks = [];
  for (let offset = Math.ceil((from - origin) / step) * step; origin + offset <= to; offset += step) {
    ticks.push({ time: origin + offset, label: offset === 0 ? '0' : duration(offset) });
  }
  const [first] = ticks;
  // Far into a run, close ticks would read the same, so they are then measured from the first.
  if (!first || new Set(ticks.map(({ label }) => label)).size === ticks.length) return ticks;
  return [first, ...ticks.slice(1).map(({ time }) => ({ time, label: `+${duration(time - first.time)}` }))];
}

/** Times since `origin`. Dragging across it zooms in. */
export function Axis({ scale, origin, onSelect }: { scale: Scale; origin: number; onSelect(span: Span): void }) {
  const [drag, setDrag] = useState<{ start: number; end: number }>();
  const left = drag ? Math.min(drag.start, drag.end) : 0;
  const right = drag ? Math.max(drag.start, drag.end) : 0;
  return (
    <div
      class="axis"
      title="Drag to zoom in"
      onPointerDown={({ currentTarget, pointerId, offsetX }) => {
        currentTarget.setPointerCapture(pointerId);
        setDrag({ start: offsetX, end: offsetX });
      }}
      onPointerMove={({ offsetX }) => drag && setDrag({ ...drag, end: offsetX })}
      onLostPointerCapture={() => {
        if (right - left > 4) onSelect({ from: timeAt(scale, left), to: timeAt(scale, right) });
        setDrag(undefined);
      }}
    >
      {ticksOf(scale, origin)
        .filter(({ time }) => xOf(scale, time) < scale.width - 30)
        .map(({ time, label }) => (
          <span key={time} style={{ left: `${xOf(scale, time)}px` }}>
            {label}
          </span>
        ))}
      {drag && <i style={{ left: `${left}px`, width: `${right - left}px` }} />}
    </div>
  );
}
