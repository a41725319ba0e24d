// One wait for a person, with nothing of it left out, and the ways to end it.
import { useLayoutEffect, useRef, useState } from 'preact/hooks';
import { isRecord } from '../../core/check.js';
import { describeError, type ErrorInfo, messageOf } from '../../core/errors.js';
import { runIdOf } from '../../core/ids.js';
import { exact } from '../../core/visible.js';
import type { WaitView } from '../../ledger/overview.js';
import { ask, now } from './api.js';
import { duration } from './format.js';
import { useAction } from './hooks.js';
import { parseExact, pretty } from './json.js';
import { Ago, Due, Entry, Form, Problem } from './parts.js';
import { linkTo } from './route.js';
import { draftOf, keepDraft, useDraft } from './storage.js';
import { Arguments, Name, Path, Text } from './text.js';
import { Verdict } from './verdict.js';

/** A wait may take the place of another, and a click that was meant for that one must not decide this one. */
const ARMING_MS = 600;

const DRAFTS = ['text', 'args', 'problem'] as const;
const draftKey = (what: (typeof DRAFTS)[number], id: string) => `wait-${what} ${id}`;

/** Whether this tab has typed something for the wait, or has been told that its word did not count. */
export const isTouched = (id: string) => DRAFTS.some((what) => draftOf(draftKey(what, id)) !== '');

export function forgetDrafts(id: string): void {
  for (const what of DRAFTS) keepDraft(draftKey(what, id), '');
}

/** The second click of a double click is no decision. */
const once = (armed: boolean, decide: () => void) => (event: MouseEvent) => armed && event.detail <= 1 && decide();

interface FormProps {
  wait: WaitView;
  /** A click would count now. */
  armed: boolean;
  /** `what` names the decision, should it fail. */
  act(what: string, request: () => Promise<unknown>): void;
  onProblem(message: string): void;
}

function Decide({ wait: { id, args }, armed, act, onProblem }: FormProps) {
  const [reason, setReason] = useDraft(draftKey('text', id));
  const [edited, setEdited] = useDraft(draftKey('args', id));
  const [editing, setEditing] = useState(false);
  const box = useRef<HTMLDivElement>(null);
  const isFirst = useRef(true);
  useLayoutEffect(() => {
    if (!isFirst.current) box.current?.querySelector<HTMLElement>(editing ? 'textarea' : '.primary')?.focus();
    isFirst.current = false;
  }, [editing]);

  const value = edited ? parseExact(edited) : args;
  const isEdited = pretty(value) !== pretty(args);
  function review(): void {
    try {
      if (!isRecord(JSON.parse(edited))) throw new Error('it is another kind of value');
      onProblem('');
      setEditing(false);
    } catch (error) {
      onProblem(`The arguments must be a JSON object: ${messageOf(error)}`);
    }
  }
  function discard(): void {
    setEdited('');
    onProblem('');
    setEditing(false);
  }
  const deny = () => act('denial', () => ask('decide', { id, approved: false, reason: reason.trim() || undefined }));
  const approve = () =>
    act('approval', () => ask('decide', { id, approved: true, args: isEdited ? edited : undefined }));

  return (
    <div class="terms" ref={box}>
      {editing ? (
        <Form name="decide" onSubmit={review}>
          <Entry mono label="Arguments, as JSON" value={edited} onInput={setEdited} />
          <small class="grow">Enter shows them for approval. Shift+Enter starts a line.</small>
          <button type="button" onClick={discard}>
            Discard changes
          </button>
          <button type="submit">Review</button>
        </Form>
      ) : (
        <>
          {isEdited && <small class="warn">You have edited these. They run in place of the model’s.</small>}
          <Arguments args={value} whole />
          <Form name="decide" onSubmit={() => reason.trim() && deny()}>
            <input
              dir="auto"
              aria-label="Reason"
              placeholder="Reason, if you deny it"
              value={reason}
              onInput={(event) => setReason(event.currentTarget.value)}
            />
            <button type="button" aria-disabled={!armed} onClick={once(armed, deny)}>
              Deny
            </button>
            <button
              type="button"
              onClick={() => {
                setEdited(edited || pretty(args));
                setEditing(true);
              }}
            >
              Edit arguments
            </button>
            <button type="button" class="primary" aria-disabled={!armed} onClick={once(armed, approve)}>
              {isEdited ? 'Approve as edited' : 'Approve'}
            </button>
          </Form>
        </>
      )}
    </div>
  );
}

/** The answers that a schema allows, if they are few enough to be buttons. */
function choicesIn(schema: WaitView['schema']): unknown[] {
  if (schema?.type === 'boolean') return [true, false];
  return Array.isArray(schema?.enum) && schema.enum.length <= 8 ? schema.enum : [];
}

const labelOf = (choice: unknown) =>
  typeof choice === 'boolean' ? (choice ? 'Yes' : 'No') : typeof choice === 'string' ? choice : pretty(choice);

function Answer({ wait: { id, schema }, armed, act }: FormProps) {
  const [text, setText] = useDraft(draftKey('text', id));
  const [json, setJson] = useState(false);
  const answer = (text: string, json: boolean) => act('answer', () => ask('answer', { id, text, json }));
  const choices = choicesIn(schema);
  if (choices.length > 0)
    return (
      <div class="decide">
        {choices.map(pretty).map((choice, index) => (
          <button key={choice} type="button" aria-disabled={!armed} onClick={once(armed, () => answer(choice, true))}>
            <Name text={labelOf(choices[index])} />
          </button>
        ))}
      </div>
    );
  const isText = schema?.type === 'string';
  return (
    <>
      {schema && (
        <details>
          <summary>What the answer must fit</summary>
          <Text mono text={pretty(schema)} />
        </details>
      )}
      <Form name="decide" onSubmit={() => text.trim() && answer(text, json)}>
        <Entry
          label="Answer"
          placeholder={json || (schema && !isText) ? 'Answer, as JSON' : 'Answer'}
          value={text}
          onInput={setText}
        />
        {!schema && (
          <label>
            <input type="checkbox" checked={json} onChange={(event) => setJson(event.currentTarget.checked)} /> as JSON
          </label>
        )}
        <button type="submit" class="primary" aria-disabled={!text.trim()}>
          Answer
        </button>
      </Form>
    </>
  );
}

function Question({ wait: { args, data } }: { wait: WaitView }) {
  if (!isRecord(data) || typeof data.question !== 'string') {
    const shown = data ?? args;
    return shown === null || pretty(shown) === '{}' ? null : <Arguments args={shown} whole />;
  }
  const { question, ...rest } = data;
  return (
    <>
      <Text text={question} whole />
      {Object.keys(rest).length > 0 && <Arguments args={rest} whole />}
    </>
  );
}

function Unsent({ id }: { id: string }) {
  const typed = [draftOf(draftKey('text', id)), draftOf(draftKey('args', id))].filter(Boolean).join('\n');
  if (!typed) return null;
  return (
    <div class="muted">
      <small>You had typed:</small>
      <Text text={typed} whole />
    </div>
  );
}

/** The ledger names a wait by its id, which says nothing to a person who is looking at it. */
function problemWith(what: string, id: string, { code, message }: ErrorInfo): string {
  const cause = message
    .replace(new RegExp(`^(The wait |Approval )?"?${id}"?`), 'It')
    .replace(new RegExp(` (to|for) ${id}`), '');
  return `Your ${what} ${code === 'offline' ? 'may not have arrived' : 'did not count'}. ${cause}`;
}

interface Props {
  wait: WaitView;
  /** Changes when the card has moved. */
  place?: unknown;
  /** Called after each try, with whether it counted. */
  onTried(counted: boolean): Promise<unknown>;
}

export function WaitCard({ wait, place, onTried }: Props) {
  const { id, kind, nodeId, name, args, status, askedAt, dueAt } = wait;
  const [problem, setProblem] = useDraft(draftKey('problem', id));
  const [ready, setReady] = useState(false);
  const action = useAction();
  useLayoutEffect(() => {
    setReady(false);
    const timer = setTimeout(setReady, ARMING_MS, true);
    return () => clearTimeout(timer);
  }, [place]);

  function act(what: string, request: () => Promise<unknown>): void {
    void action.run(async () => {
      // Stored first, so that the card stays if the wait ends while the request is on its way.
      keepDraft(draftKey('problem', id), ' ');
      const error = await request().then(() => undefined, describeError);
      if (error) setProblem(problemWith(what, id, error));
      else forgetDrafts(id);
      const shown = onTried(!error).catch(() => {});
      // After a refusal the next try need not wait. If the wait cannot be read now, the next poll will.
      if (!error) await shown;
    });
  }

  const isOpen = status === 'pending';
  const form = { wait, armed: ready && !action.busy, act, onProblem: setProblem };
  return (
    <>
      <header>
        <h2>
          <a href={linkTo({ run: runIdOf(nodeId), node: nodeId })}>
            <Path id={nodeId} />
          </a>{' '}
          {kind === 'approval' ? (isOpen ? 'asks to run' : 'asked to run') : isOpen ? 'asks, in' : 'asked, in'}{' '}
          <code>
            <bdi>{exact(name)}</bdi>
          </code>
        </h2>
        <span class="muted">{isOpen ? `waiting ${duration(now() - askedAt)}` : <Ago time={askedAt} />}</span>
      </header>
      {kind === 'answer' && <Question wait={wait} />}
      {isOpen && dueAt !== undefined && (
        <small>
          Times out <Due time={dueAt} />
        </small>
      )}
      {isOpen && (kind === 'approval' ? <Decide {...form} /> : <Answer {...form} />)}
      {!isOpen && kind === 'approval' && <Arguments args={args} whole />}
      {!isOpen && <Verdict {...wait} />}
      <Problem message={problem.trim()} />
      {!isOpen && <Unsent id={id} />}
    </>
  );
}
