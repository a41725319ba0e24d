// Text from users, models and tools. It only ever becomes text nodes, and its direction never reaches the words around it.
import { Fragment } from 'preact';
import { useState } from 'preact/hooks';
import { isRecord } from '../../core/check.js';
import { lineage, nameOf } from '../../core/ids.js';
import { exact, safe } from '../../core/visible.js';
import { count } from './format.js';
import { JSON_STRING, pretty } from './json.js';

const PREVIEW_LENGTH = 900;
const PREVIEW_LINES = 8;

const RIGHT_TO_LEFT = /[\u0590-\u08ff\u200f\ufb1d-\ufdff\ufe70-\ufefc\u{10800}-\u{10fff}\u{1e800}-\u{1efff}]/u;
const AROUND_STRINGS = new RegExp(`(${JSON_STRING.source})`);

/** A few words within a line. */
export function Name({ text }: { text: string }) {
  return <bdi>{safe(text)}</bdi>;
}

/** An id, with each name as its owner gave it. */
export function Path({ id }: { id: string }) {
  return (
    <>
      {lineage(id).map((each, index) => (
        <Fragment key={each}>
          {index > 0 && '/'}
          <bdi>{exact(nameOf(each))}</bdi>
        </Fragment>
      ))}
    </>
  );
}

/** Keeps each quoted string in its place, so that a key and its value do not swap. */
function inOrder(code: string) {
  if (!RIGHT_TO_LEFT.test(code)) return code;
  return code.split(AROUND_STRINGS).map((part, index) => (index % 2 ? <bdi key={index}>{part}</bdi> : part));
}

/** A long text is cut until the rest is asked for, unless it is to be `whole`. */
export function Text({ text, mono, whole }: { text: string; mono?: boolean; whole?: boolean }) {
  const [opened, setOpened] = useState(false);
  const preview = whole ? text : text.slice(0, PREVIEW_LENGTH).split('\n', PREVIEW_LINES).join('\n');
  const shown = safe(opened ? text : preview);
  return (
    <div class={mono ? 'text mono' : 'text prose'}>
      {mono ? inOrder(shown) : shown}
      {preview.length < text.trimEnd().length && (
        <button type="button" class="link" onClick={() => setOpened(!opened)}>
          {opened ? 'Show less' : `Show all ${count(text.length)} characters`}
        </button>
      )}
    </div>
  );
}

/** Values as JSON, except that a string of several lines is shown as those lines. `whole` cuts and hides nothing. */
export function Arguments({ args, whole }: { args: unknown; whole?: boolean }) {
  const show = (value: unknown) => {
    const text = typeof value === 'string' && value.includes('\n') ? value : pretty(value);
    return whole ? <div class="text mono">{inOrder(exact(text))}</div> : <Text mono text={text} />;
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
