import { useMemo, useState } from 'preact/hooks';
import { safe } from '../../core/visible.js';
import type { ApprovalView, NodeView, TimelineStep } from '../../ledger/views.js';
import { now } from './api.js';
import { type Bar, boxOf, layOut, pathsOf, ROW_HEIGHT, type Scale, xOf } from './bars.js';
import { duration } from './format.js';

interface Props {
  node: NodeView;
  steps: TimelineStep[];
  approvals: ApprovalView[] | undefined;
  scale: Scale;
  selectedStep: number | undefined;
  onPick(step: number): void;
}

/** One node's row of the waterfall. */
export function Lane({ node, steps, approvals, scale, selectedStep, onPick }: Props) {
  const layout = useMemo(() => layOut(node, steps, approvals ?? []), [node, steps, approvals]);
  const paths = useMemo(() => pathsOf(layout, scale, now()), [layout, scale]);
  const [hovered, setHovered] = useState<Bar>();
  const boxFor = (bar: Bar | undefined) => bar && boxOf(bar, scale, now());

  /** The bar under the pointer, with a little slack, since most are thin. */
  function barAt({ offsetX, offsetY }: MouseEvent): Bar | undefined {
    let nearest: { bar?: Bar; distance: number } = { distance: 8 };
    for (const bar of layout.bars) {
      const box = boxFor(bar);
      if (!box) continue;
      const across = Math.max(0, box.x - offsetX, offsetX - box.x - box.width);
      const distance = across + Math.max(0, box.y - offsetY, offsetY - box.y - box.height);
      if (distance < nearest.distance) nearest = { bar, distance };
    }
    return nearest.bar;
  }

  function pick(event: MouseEvent): void {
    const step = barAt(event)?.step;
    if (step === undefined) return;
    event.stopPropagation();
    onPick(step);
  }

  const selected = selectedStep === undefined ? undefined : layout.bars.find((bar) => bar.step === selectedStep);
  const marked = boxFor(hovered ?? selected);
  return (
    <div
      class="lane"
      aria-hidden="true"
      title={hovered && `${safe(hovered.label)} · ${duration(Math.min(hovered.to, now()) - hovered.from)}`}
      onMouseMove={(event) => setHovered(barAt(event))}
      onMouseLeave={() => setHovered(undefined)}
      onClick={pick}
    >
      <svg aria-hidden="true" width={scale.width} height={ROW_HEIGHT}>
        {[...paths].map(([kind, path]) => (
          <path key={kind} class={`bar ${kind}`} d={path} />
        ))}
        {layout.restarts.map((time) => (
          <path key={time} class="restart" d={`M${xOf(scale, time)} 7l-4 -5h8l-4 5v23`} />
        ))}
        {marked && <rect class="marked" rx={2} {...marked} />}
      </svg>
    </div>
  );
}
