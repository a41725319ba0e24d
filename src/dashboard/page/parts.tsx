// The small pieces that several views share.
import type { ComponentChildren } from 'preact';
import { useState } from 'preact/hooks';
import { type Budget, tokensOf, type Usage } from '../../core/usage.js';
import { safe } from '../../core/visible.js';
import type { RunSummary } from '../../ledger/views.js';
import { now } from './api.js';
import { ago, cost, count, dateAndTime, dollars, duration, roughly } from './format.js';
import { linkTo } from './route.js';
import type { Standing } from './standing.js';
import { Text } from './text.js';

export function Badge({ label, tone, busy }: Standing) {
  return (
    <span class={`badge ${tone}${busy ? ' busy' : ''}`}>
      <span class="cut">{label}</span>
    </span>
  );
}

/** Each kind of trouble is a link to its first step. */
export function Outcome({ run: { id, worstOutcomeStatus: worst, degradedCount } }: { run: RunSummary }) {
  return (
    <span class="outcome">
      {worst === 'ok' && <span class="muted">ok</span>}
      {worst === 'failed' && (
        <a class="bad" href={linkTo({ run: id, trouble: 'failed' })}>
          failed
        </a>
      )}
      {degradedCount > 0 && (
        <a class="warn" href={linkTo({ run: id, trouble: 'degraded' })}>
          {count(degradedCount)} degraded
        </a>
      )}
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

export function Copy({ text, label, title, link }: { text: string; label: string; title?: string; link?: boolean }) {
  const [copied, setCopied] = useState(false);
  async function copy() {
    try {
      await navigator.clipboard.writeText(text);
      setCopied(true);
      setTimeout(setCopied, 1500, false);
    } catch {
      // There is no clipboard on plain HTTP away from loopback.
      prompt(label, text);
    }
  }
  return (
    <button type="button" class={link ? 'link' : undefined} title={title} onClick={copy}>
      {copied ? 'Copied' : label}
    </button>
  );
}

export function Reason({ text, whole }: { text: string; whole?: boolean }) {
  return (
    <div class="reason">
      <Text text={text} whole={whole} />
      <Copy link text={text} label="Copy reason" />
    </div>
  );
}

export function Ago({ time }: { time: number }) {
  return <span title={dateAndTime(time)}>{ago(now() - time)}</span>;
}

export function Due({ time }: { time: number }) {
  const left = time - now();
  return (
    <span>
      <time dateTime={new Date(time).toISOString()}>{dateAndTime(time)}</time>{' '}
      {left > -2000 ? (
        <span class="muted">{left < 1000 ? 'now' : `in ${duration(left)}`}</span>
      ) : (
        <span class="warn">overdue by {duration(-left)}</span>
      )}
    </span>
  );
}

/** Steps through things of which one is shown at a time. */
export function Turns({
  what,
  index,
  size,
  onTurn,
}: {
  what: string;
  index: number;
  size: number;
  onTurn(to: number): void;
}) {
  if (size < 2) return null;
  return (
    <span class="turns">
      <button type="button" aria-label={`Previous ${what}`} onClick={() => onTurn((index + size - 1) % size)}>
        ‹
      </button>
      {index + 1} of {count(size)}
      <button type="button" aria-label={`Next ${what}`} onClick={() => onTurn((index + 1) % size)}>
        ›
      </button>
    </span>
  );
}

interface EntryProps {
  label: string;
  placeholder?: string;
  value: string;
  mono?: boolean;
  onInput(text: string): void;
}

/** A field of several lines. Enter submits its form, and Shift+Enter starts a line. */
export function Entry({ label, placeholder, value, mono, onInput }: EntryProps) {
  return (
    <textarea
      rows={mono ? 6 : 1}
      class={mono ? 'mono' : undefined}
      dir={mono ? undefined : 'auto'}
      spellcheck={!mono}
      aria-label={label}
      placeholder={placeholder}
      value={value}
      onInput={(event) => onInput(event.currentTarget.value)}
      onKeyDown={(event) => {
        if (event.key !== 'Enter' || event.shiftKey || event.isComposing) return;
        event.preventDefault();
        if (!event.repeat) event.currentTarget.form?.requestSubmit();
      }}
    />
  );
}

export function Form({
  name,
  onSubmit,
  children,
}: {
  name?: string;
  onSubmit(): unknown;
  children: ComponentChildren;
}) {
  return (
    <form
      class={name}
      onSubmit={(event) => {
        event.preventDefault();
        onSubmit();
      }}
    >
      {children}
    </form>
  );
}

function Meter({ spent, limit, label }: { spent: number; limit: number; label: string }) {
  return <meter aria-label={label} value={limit ? spent / limit : 1} high={0.8} optimum={0} />;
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
