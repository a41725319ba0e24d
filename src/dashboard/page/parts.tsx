// The small pieces that several views share. Text only ever becomes text nodes.
import { useState } from 'preact/hooks';
import { isRecord } from '../../core/check.js';
import { type Budget, tokensOf, type Usage } from '../../core/usage.js';
import { exact, safe } from '../../core/visible.js';
import type { RunSummary } from '../../ledger/views.js';
import { cost, count, dollars, roughly } from './format.js';
import type { Standing } from './standing.js';

const PREVIEW_LENGTH = 900;
const PREVIEW_LINES = 8;

export function Badge({ label, tone, busy }: Standing) {
  return (
    <span class={`badge ${tone}${busy ? ' busy' : ''}`}>
      <span class="cut">{label}</span>
    </span>
  );
}

export function Outcome({ run: { worstOutcomeStatus: worst, degradedCount } }: { run: RunSummary }) {
  return (
    <span class="outcome">
      {worst === 'ok' && <span class="muted">ok</span>}
      {worst === 'failed' && <span class="bad">failed</span>}
      {degradedCount > 0 && <span class="warn">{count(degradedCount)} degraded</span>}
    </span>
  );
}

export function Problem({ message }: { message: string | undefined }) {
  if (!message) return null;
  return (
    <p class="problem" role="alert">
      {safe(message)}
    </p>
  );
}

/** A long text is cut until the rest is asked for. */
export function Text({ text, mono }: { text: string; mono?: boolean }) {
  const [whole, setWhole] = useState(false);
  const preview = text.slice(0, PREVIEW_LENGTH).split('\n', PREVIEW_LINES).join('\n');
  const long = preview.length < text.trimEnd().length;
  return (
    <div class={mono ? 'text mono' : 'text'}>
      {safe(whole ? text : preview)}
      {long && (
        <button type="button" class="link" onClick={() => setWhole(!whole)}>
          {whole ? 'Show less' : `Show all ${count(text.length)} characters`}
        </button>
      )}
    </div>
  );
}

export const pretty = (value: unknown) => JSON.stringify(value, null, 2) ?? '';

/** Values as JSON, except that a string of several lines is shown as those lines. `whole` cuts and hides nothing. */
export function Arguments({ args, whole }: { args: unknown; whole?: boolean }) {
  const show = (value: unknown) => {
    const text = typeof value === 'string' && value.includes('\n') ? value : pretty(value);
    return whole ? <div class="text mono">{exact(text)}</div> : <Text mono text={text} />;
  };
  if (!isRecord(args)) return <div class="arguments">{show(args)}</div>;
  if (Object.keys(args).length === 0) return whole ? <p class="arguments muted">No arguments</p> : null;
  return (
    <dl class="arguments">
      {Object.entries(args).map(([key, value]) => (
        <div key={key}>
          <dt>{exact(key)}</dt>
          <dd>{show(value)}</dd>
        </div>
      ))}
    </dl>
  );
}

function Meter({ spent, limit, label }: { spent: number; limit: number; label: string }) {
  return <meter aria-label={label} value={spent} max={limit} high={limit * 0.8} optimum={0} />;
}

export function Spend({ usage, budget }: { usage: Usage; budget: Budget | undefined }) {
  return (
    <span class="spend">
      <b>{cost(usage)}</b>
      {budget?.usd !== undefined && (
        <>
          <span class="muted">of {dollars(budget.usd)}</span>
          <Meter spent={usage.costUsd} limit={budget.usd} label="Dollars against budget" />
        </>
      )}
    </span>
  );
}

export function Tokens({ usage, budget, unit }: { usage: Usage; budget: Budget | undefined; unit?: string }) {
  const { inputTokens, cachedInputTokens, outputTokens } = usage;
  return (
    <span
      class="spend"
      title={`${count(inputTokens)} in (${count(cachedInputTokens)} cached), ${count(outputTokens)} out`}
    >
      <b>{roughly(tokensOf(usage))}</b>
      <span class="muted">
        {budget?.tokens !== undefined && `of ${roughly(budget.tokens)}`} {unit}
      </span>
      {budget?.tokens !== undefined && (
        <Meter spent={tokensOf(usage)} limit={budget.tokens} label="Tokens against budget" />
      )}
    </span>
  );
}
