// Spend by day as stacked bars, split by agent or by model, with the same figures as tables.
import { useState } from 'preact/hooks';
import { groupBy } from '../../core/group.js';
import { plural } from '../../core/text.js';
import { sumUsage, tokensOf, type Usage } from '../../core/usage.js';
import { safe } from '../../core/visible.js';
import type { SpendRow } from '../../ledger/overview.js';
import { ask } from './api.js';
import { cost, count, dollars, roughly } from './format.js';
import { Frame } from './frame.js';
import { usePoll } from './hooks.js';
import { Segments, Table } from './listing.js';
import type { Route } from './route.js';
import { Name } from './text.js';

/** Each answer reads all the ledger's steps. */
const POLL_MS = 30_000;

/** The rest share the last colour. */
const COLOURS = 6;
const MAX_LISTED = 50;
const SPANS = ['30', '7', '90'];

const dates = new Intl.DateTimeFormat(undefined, { month: 'short', day: 'numeric', timeZone: 'UTC' });
const dateOf = (day: number) => dates.format(day * 86_400_000);

const MEASURES = {
  cost: { of: (usage: Usage) => usage.costUsd, show: dollars },
  tokens: { of: tokensOf, show: roughly },
};

type Measure = (typeof MEASURES)['cost'];

interface Share {
  name: string;
  rows: SpendRow[];
  usage: Usage;
}

const usageOf = (rows: SpendRow[]) => sumUsage(rows.map(({ usage }) => usage));

function sharesOf(rows: SpendRow[], nameOf: (row: SpendRow) => string): Share[] {
  return [...groupBy(rows, nameOf)].map(([name, rows]) => ({ name, rows, usage: usageOf(rows) }));
}

/** A round figure that is no less than this one. */
function ceiling(value: number): number {
  const unit = 10 ** Math.floor(Math.log10(value || 1));
  return unit * ([1, 2, 4, 6, 8].find((times) => times * unit >= value) ?? 10);
}

function Chart({ days, shares, measure, label }: { days: number[]; shares: Share[]; measure: Measure; label: string }) {
  const rest = shares.slice(COLOURS).flatMap(({ rows }) => rows);
  const series = [...shares.slice(0, COLOURS), { name: 'others', rows: rest }].map(({ name, rows }) => ({
    name,
    byDay: groupBy(rows, ({ day }) => day),
  }));
  const stacks = days.map((day) => {
    const parts = series.map(({ name, byDay }) => ({ name, value: measure.of(usageOf(byDay.get(day) ?? [])) }));
    return { day, parts, total: parts.reduce((sum, { value }) => sum + value, 0) };
  });
  const top = ceiling(Math.max(...stacks.map(({ total }) => total)));
  const labelEvery = Math.ceil(days.length / 5);
  return (
    <div class="card chart" role="img" aria-label={label}>
      <div class="scale">
        {[top, top / 2, 0].map((value) => (
          <span key={value}>{measure.show(value)}</span>
        ))}
      </div>
      <div class="days">
        {stacks.map(({ day, parts, total }, index) => (
          <div key={day} class="day" title={`${dateOf(day)}: ${measure.show(total)}`}>
            {parts.map(
              ({ name, value }, colour) =>
                value > 0 && (
                  <i
                    key={colour}
                    class={`series-${colour}`}
                    style={{ height: `${(100 * value) / top}%` }}
                    title={`${dateOf(day)}: ${measure.show(value)} of ${measure.show(total)}\n${safe(name)}`}
                  />
                ),
            )}
            {(days.length - 1 - index) % labelEvery === 0 && <span>{dateOf(day)}</span>}
          </div>
        ))}
      </div>
    </div>
  );
}

function Shares({ heading, shares, coloured }: { heading: string; shares: Share[]; coloured?: boolean }) {
  return (
    <Table headings={[heading, 'Cost', 'Tokens', 'Calls']} empty="Nothing was spent in these days.">
      {shares.map(({ name, rows, usage }, index) => (
        <tr key={name}>
          <th scope="row">
            {coloured && <i class={`swatch series-${Math.min(index, COLOURS)}`} />}
            <Name text={name} />
          </th>
          <td>{cost(usage)}</td>
          <td data-label="tokens">{roughly(tokensOf(usage))}</td>
          <td data-label="calls">{count(rows.reduce((sum, { calls }) => sum + calls, 0))}</td>
        </tr>
      ))}
    </Table>
  );
}

function Report({ route, span, today, rows }: { route: Route; span: number; today: number; rows: SpendRow[] }) {
  const by = route.by === 'model' ? 'model' : 'agent';
  const unit = route.unit === 'tokens' ? 'tokens' : 'cost';
  const measure = MEASURES[unit];
  const days = Array.from({ length: span }, (_, index) => today - span + 1 + index);
  const shares = sharesOf(rows, (row) => row[by]).sort((a, b) => measure.of(b.usage) - measure.of(a.usage));
  const rest = shares.slice(MAX_LISTED);
  const others = sharesOf(
    rest.flatMap((share) => share.rows),
    () => plural(rest.length, `other ${by}`),
  );
  const latestFirst = rows.toSorted((a, b) => b.day - a.day);
  const total = usageOf(rows);
  return (
    <>
      <p class="total">
        <b>{cost(total)}</b> and <b>{roughly(tokensOf(total))}</b> tokens in the last {span} days (UTC)
      </p>
      <Chart
        days={days}
        shares={shares}
        measure={measure}
        label={`Each day's ${unit}, by ${by}. The tables below have the figures.`}
      />
      <div class="halves">
        <Shares
          heading={by === 'model' ? 'Model' : 'Agent'}
          shares={[...shares.slice(0, MAX_LISTED), ...others]}
          coloured
        />
        <Shares heading="Day" shares={sharesOf(latestFirst, ({ day }) => dateOf(day))} />
      </div>
    </>
  );
}

export function SpendPage({ route }: { route: Route }) {
  const span = Number(SPANS.find((days) => days === route.days) ?? SPANS[0]);
  const [found, setFound] = useState<{ span: number; today: number; rows: SpendRow[] }>();
  const error = usePoll(async () => setFound({ span, ...(await ask('spend', { days: span })) }), POLL_MS, span);
  return (
    <Frame title="Spend" section="spend" error={error}>
      <main class="list" aria-busy={found?.span !== span}>
        <div class="toolbar">
          <h1>Spend</h1>
          <span class="push" />
          <Segments
            route={route}
            name="by"
            choices={[
              ['agent', 'By agent'],
              ['model', 'By model'],
            ]}
          />
          <Segments
            route={route}
            name="unit"
            choices={[
              ['cost', 'Cost'],
              ['tokens', 'Tokens'],
            ]}
          />
          <Segments
            route={{ ...route, days: String(span) }}
            name="days"
            choices={['7', '30', '90'].map((days) => [days, `${days} days`])}
          />
        </div>
        {found ? (
          <Report route={route} {...found} />
        ) : (
          !error && <p class="card empty">Adding up the ledger’s steps…</p>
        )}
      </main>
    </Frame>
  );
}
