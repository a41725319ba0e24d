// The engine tree beside its waterfall. Only the rows in view are in the document.

import { useLayoutEffect, useMemo, useRef, useState } from 'preact/hooks';
import { groupBy } from '../../core/group.js';
import { nameOf } from '../../core/ids.js';
import { plural } from '../../core/text.js';
import { safe } from '../../core/visible.js';
import { now } from './api.js';
import { Axis, useZoom, type Zoom } from './axis.js';
import { ROW_HEIGHT, timeAt } from './bars.js';
import { cost, count } from './format.js';
import { useSize } from './hooks.js';
import { Lane } from './lane.js';
import { Badge } from './parts.js';
import { ancestry, type Filter, type Row, rowsOf, SHOW } from './rows.js';
import { NO_STEPS, type Run } from './run.js';
import { nodeStanding, restartsOf } from './standing.js';
import { useDraft } from './storage.js';
import { Name } from './text.js';

interface Props {
  run: Run;
  selected: string;
  selectedStep: number | undefined;
  onSelect(id: string, step?: number): void;
}

/** Rows kept beyond each edge, so that a scroll shows no gap before the next render. */
const OVERSCAN = 6;

const LEGEND = ['model', 'tool', 'approval', 'degraded', 'failed', 'restart'];

function Toolbar({ filter, onFilter, zoom }: { filter: Filter; onFilter(filter: Filter): void; zoom: Zoom }) {
  return (
    <div class="toolbar">
      <input
        type="search"
        dir="auto"
        placeholder="Find by name"
        aria-label="Find by name"
        value={filter.search}
        onInput={(event) => onFilter({ ...filter, search: event.currentTarget.value })}
      />
      <div class="segments">
        {(Object.keys(SHOW) as Filter['show'][]).map((show) => (
          <button
            key={show}
            type="button"
            aria-pressed={show === filter.show}
            onClick={() => onFilter({ ...filter, show })}
          >
            {show}
          </button>
        ))}
      </div>
      <div class="segments push">
        <button type="button" aria-label="Zoom out" disabled={!zoom.zoomed} onClick={() => zoom.scale(2)}>
          −
        </button>
        <button type="button" aria-label="Zoom in" onClick={() => zoom.scale(0.5)}>
          +
        </button>
        <button type="button" disabled={!zoom.zoomed} onClick={zoom.fit}>
          Fit
        </button>
      </div>
    </div>
  );
}

export function Tree({ run, selected, selectedStep, onSelect }: Props) {
  const [show, setShow] = useState<Filter['show']>('All');
  const [search, setSearch] = useDraft(`find ${run.id}`);
  const filter = useMemo(() => ({ show, search }), [show, search]);
  const setFilter = (next: Filter) => {
    setShow(next.show);
    setSearch(next.search);
  };
  const [collapsed, setCollapsed] = useState<ReadonlySet<string>>(new Set());
  const [topRow, setTopRow] = useState(0);
  const scroller = useRef<HTMLDivElement>(null);
  const ruler = useRef<HTMLDivElement>(null);
  const pageRows = Math.ceil(useSize(scroller).height / ROW_HEIGHT);
  const { width } = useSize(ruler);

  const rows = useMemo(() => rowsOf(run, filter, collapsed), [run.nodes, run.steps, filter, collapsed]);
  const approvals = useMemo(() => groupBy(run.approvals, ({ nodeId }) => nodeId), [run.approvals]);
  // In half seconds, so that scrolling does not redraw the rows that stay in view.
  const latest = Math.max(run.lastAt, run.status === 'running' ? Math.ceil(now() / 500) * 500 : run.createdAt + 10);
  const zoom = useZoom({ from: run.createdAt, to: latest });
  const scale = useMemo(() => ({ from: zoom.from, to: zoom.to, width }), [zoom.from, zoom.to, width, latest]);
  const index = rows.findIndex(({ node }) => node.id === selected);

  useLayoutEffect(() => {
    const above = [...ancestry(run.nodes, selected)].slice(1);
    if (above.some((id) => collapsed.has(id)))
      setCollapsed(new Set([...collapsed].filter((id) => !above.includes(id))));
  }, [selected]);

  useLayoutEffect(() => {
    const { current } = scroller;
    if (!current || index < 0) return;
    const lowest = (index + 1) * ROW_HEIGHT - current.clientHeight;
    current.scrollTop = Math.min(Math.max(current.scrollTop, lowest), index * ROW_HEIGHT);
  }, [selected, index < 0]);

  function toggle({ node }: Row): void {
    const next = new Set(collapsed);
    if (!next.delete(node.id)) next.add(node.id);
    setCollapsed(next);
  }

  function onKeyDown(event: KeyboardEvent): void {
    const row = rows[index];
    const go = (to: number) => onSelect(rows[Math.min(Math.max(to, 0), rows.length - 1)]?.node.id ?? selected);
    const shut = collapsed.has(selected);
    const keys: Record<string, () => void> = {
      ArrowDown: () => go(index + 1),
      ArrowUp: () => go(index - 1),
      PageDown: () => go(index + pageRows),
      PageUp: () => go(index - pageRows),
      Home: () => go(0),
      End: () => go(rows.length),
      ArrowRight: () => row?.childCount && (shut ? toggle(row) : go(index + 1)),
      ArrowLeft: () => (row?.childCount && !shut ? toggle(row) : onSelect(row?.node.parentId ?? selected)),
      '+': () => zoom.scale(0.5),
      '-': () => zoom.scale(2),
      '0': zoom.fit,
      '[': () => zoom.pan(-0.25),
      ']': () => zoom.pan(0.25),
    };
    const act = keys[event.key];
    if (!act || event.metaKey || event.ctrlKey !== event.altKey) return;
    event.preventDefault();
    act();
  }

  function onWheel(event: WheelEvent): void {
    const x = event.clientX - (ruler.current?.getBoundingClientRect().left ?? 0);
    const sideways = zoom.zoomed && Math.abs(event.deltaX) > Math.abs(event.deltaY);
    if (x < 0 || !(event.ctrlKey || event.metaKey || sideways)) return;
    event.preventDefault();
    if (sideways) zoom.pan(event.deltaX / width);
    else zoom.scale(Math.exp(event.deltaY / 200), timeAt(scale, x));
  }

  const first = Math.max(0, Math.min(topRow, rows.length - pageRows) - OVERSCAN);
  return (
    <section class="card tree" style={{ '--rows': run.nodes.size }} aria-label="Tree and waterfall">
      <Toolbar filter={filter} onFilter={setFilter} zoom={zoom} />
      <div class="row head" aria-hidden="true">
        <div class="name">{run.kind === 'group' ? 'Name' : 'Engine'}</div>
        <div>State</div>
        <div class="money">Cost</div>
        <div ref={ruler}>
          <Axis scale={scale} origin={run.createdAt} onSelect={zoom.show} />
        </div>
      </div>
      <div
        ref={scroller}
        class="rows"
        role="tree"
        tabIndex={0}
        aria-label="Engines and items"
        aria-activedescendant={index < 0 ? undefined : `row-${index}`}
        onScroll={(event) => setTopRow(Math.floor(event.currentTarget.scrollTop / ROW_HEIGHT))}
        onKeyDown={onKeyDown}
        onWheel={onWheel}
      >
        <div style={{ height: `${rows.length * ROW_HEIGHT}px`, paddingTop: `${first * ROW_HEIGHT}px` }}>
          {rows.slice(first, first + pageRows + 2 * OVERSCAN).map((row, offset) => {
            const { node, depth, childCount } = row;
            const shut = collapsed.has(node.id);
            const steps = run.steps.get(node.id) ?? NO_STEPS;
            const restarts = restartsOf(node, steps);
            return (
              // biome-ignore lint/a11y/useFocusableInteractive lint/a11y/useKeyWithClickEvents: the tree holds the focus and the keys
              <div
                key={node.id}
                id={`row-${first + offset}`}
                class="row"
                style={{ '--depth': Math.min(depth, 8) }}
                role="treeitem"
                aria-level={depth + 1}
                aria-posinset={row.position}
                aria-setsize={row.siblings}
                aria-selected={node.id === selected}
                aria-expanded={childCount ? !shut : undefined}
                onClick={() => onSelect(node.id)}
              >
                <div class="name" title={safe(node.id)}>
                  <span class="twisty" aria-hidden="true" onClick={() => childCount && toggle(row)} />
                  <span class="cut">
                    <Name text={nameOf(node.id)} />
                  </span>
                  {childCount > 0 && <small>{count(childCount)}</small>}
                  {restarts > 0 && <span class="flag">{plural(restarts, 'restart')}</span>}
                </div>
                <Badge {...nodeStanding(node)} />
                <div class="money">{cost(node.spent)}</div>
                <Lane
                  node={node}
                  steps={steps}
                  approvals={approvals.get(node.id)}
                  scale={scale}
                  selectedStep={node.id === selected ? selectedStep : undefined}
                  onPick={(step) => onSelect(node.id, step)}
                />
              </div>
            );
          })}
        </div>
      </div>
      {rows.length === 0 && <p class="empty">Nothing matches.</p>}
      <ul class="legend" aria-label="Legend">
        {LEGEND.map((kind) => (
          <li key={kind} class={kind}>
            {kind}
          </li>
        ))}
      </ul>
    </section>
  );
}
